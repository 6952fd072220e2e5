"""Manual promotion and rollback, which bypass the gate."""

from collections.abc import Callable

from moodvane.errors import MoodvaneError
from moodvane.inference.bundle import Bundle
from moodvane.registry.model_registry import CHAMPION, ModelVersion, PromotionMethod, Registry


def promote_manually(registry: Registry, reference: str) -> str:
    """Promote the version with the number or alias `reference`, and return a status message."""
    champion, version = registry.find_version(CHAMPION), registry.get_version(reference)
    if version == champion:
        registry.refresh_local_copy()
        return f"The champion is {version} already."
    return _replace_champion(registry, version, champion, "manual")


def roll_back_champion(registry: Registry, prepare_bundle: Callable[[Bundle], object]) -> str:
    """Restore the previous champion, and return a status message.

    `prepare_bundle` is called first with its bundle. If it raises, the alias does not change.
    """
    champion = registry.get_version(CHAMPION)
    if champion.previous_champion is None:
        raise MoodvaneError(
            f"Cannot roll back: there was no champion before {champion}. "
            "Choose a version with `moodvane promote VERSION`."
        )
    version = registry.get_version(champion.previous_champion)
    prepare_bundle(registry.load_bundle(version))
    return _replace_champion(registry, version, champion, "rollback")


def _replace_champion(
    registry: Registry, version: ModelVersion, champion: ModelVersion | None, method: PromotionMethod
) -> str:
    reason = (
        f"{'Rolled back' if method == 'rollback' else 'Promoted'} manually: the champion is now {version}"
    )
    reason += f", replacing {champion}." if champion else "."
    if not registry.promote_version(version, champion, reason, method):
        raise MoodvaneError(
            f"Another run promoted {registry.find_version(CHAMPION)} concurrently. Try again."
        )
    return reason
