"""Registration of the winning bundle as challenger, and its promotion through the gate."""

from collections.abc import Callable

from moodvane.inference.bundle import Bundle
from moodvane.inference.model import Model
from moodvane.registry.card_store import read_local_card
from moodvane.registry.gate import Decision
from moodvane.registry.model_card import replace_description
from moodvane.registry.model_registry import CHAMPION, Registry

Gate = Callable[[Model], tuple[bool, str]]
"""Evaluates the challenger against the given champion: whether it passes, and the reason to record."""


def register_challenger(
    registry: Registry, bundle: Bundle, gate: Gate, description: str | None = None
) -> Decision:
    """Register `bundle` as challenger, and promote it if it passes `gate`. Idempotent.

    `description` replaces that of its model card.
    """
    _register_local_champion(registry)
    version = registry.register_bundle(bundle)
    if description:
        registry.edit_card(version, lambda card: replace_description(card, description))
    registry.set_challenger(version)
    while not (decision := _try_promotion(registry, bundle, gate)):
        pass  # Another run changed the champion during the evaluation: retry against the new champion.
    registry.refresh_local_copy()
    return decision


def _try_promotion(registry: Registry, bundle: Bundle, gate: Gate) -> Decision | None:
    """Evaluate the gate and record the decision. Return None if the champion changed concurrently."""
    champion, version = registry.find_version(CHAMPION), registry.get_version(bundle.hash)
    number = version.number
    if champion and champion.number == number:
        reason = f"The winner, {version}, is the champion already."
        return Decision(promoted=False, reason=reason, version=number, champion=number)
    if version.rolled_back:
        passed, explanation = (
            False,
            f"It was rolled back, so only `moodvane promote {number}` can promote it.",
        )
    elif champion:
        passed, explanation = gate(Model(registry.load_bundle(champion)))
    else:
        passed, explanation = True, "There was no previous champion."
    if passed:
        reason = f"The champion is now {version}. {explanation}"
        is_promoted = registry.promote_version(version, champion, reason, "gate")
        return (
            Decision(promoted=True, reason=reason, version=number, champion=number) if is_promoted else None
        )
    reason = f"The champion stays {champion or 'unset'}, and the challenger is {version}. {explanation}"
    if not registry.reject_version(version, champion, reason):
        return None
    return Decision(
        promoted=False, reason=reason, version=number, champion=champion.number if champion else None
    )


def _register_local_champion(registry: Registry) -> None:
    """Import the local copy if the registry has no champion, so that it is not replaced without the gate."""
    if not registry.find_version(CHAMPION) and (bundle := registry.read_local_copy()):
        version = registry.register_bundle(bundle)
        if local_card := read_local_card(registry.local_directory):
            registry.edit_card(version, lambda _: local_card)
        registry.promote_version(version, None, "Imported from the workspace's champion directory.", "manual")
