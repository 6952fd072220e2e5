"""Winner selection on the validation split, and the verdict from the test split."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate

from moodvane.errors import MoodvaneError
from moodvane.evaluation.contender_scoring import ScoredContender
from moodvane.evaluation.leaderboard import Leaderboard, LeaderboardEntry
from moodvane.evaluation.significance import compute_differences
from moodvane.settings.evaluation import SpeedLimits

_MAX_NAME_LIST_CHARACTERS = 60


def rank_contenders(
    scored: Sequence[ScoredContender],
    failed: Sequence[LeaderboardEntry],
    labels: Sequence[str],
    limits: SpeedLimits,
    weak_labels: bool,
) -> Leaderboard:
    """Rank by validation macro-F1, select the winner and test every other contender against it."""
    if not scored:
        raise MoodvaneError(
            f"Cannot rank the contenders, because all of them failed:\n{format_errors(failed)}"
        )
    ordered = sorted(scored, key=lambda contender: _get_sort_key(contender.entry))
    winner = _select_winner(ordered)
    others = [contender for contender in ordered if contender is not winner]
    differences = compute_differences([(contender.macro_f1, winner.macro_f1) for contender in others])
    differences_by_name = {
        contender.entry.name: difference for contender, difference in zip(others, differences, strict=True)
    }
    entries = [
        contender.entry.model_copy(update={"against_winner": differences_by_name.get(contender.entry.name)})
        for contender in ordered
    ]
    failed = sorted(failed, key=lambda entry: entry.name)
    sentences = [
        _describe_test_result(winner.entry, entries, weak_labels, has_failures=bool(failed)),
        *_list_caveats(winner.entry, entries),
    ]
    if failed:
        failed_names = format_names([entry.name for entry in failed])
        sentences.insert(
            0, f"{len(failed)} of {len(failed) + len(entries)} contenders failed: {failed_names}."
        )
    return Leaderboard(
        winner=winner.entry.name,
        verdict=" ".join(sentences),
        labels=list(labels),
        limits=limits,
        contenders=[*entries, *failed],
    )


def format_errors(failed: Sequence[LeaderboardEntry]) -> str:
    """List the name and error of each entry in `failed`, one per line."""
    return "\n".join(f"  {entry.name}: {entry.error}" for entry in failed)


def format_names(names: Sequence[str]) -> str:
    """Join `names` as an English list, truncating a long one with "and N others"."""
    listed_count = max(1, bisect(list(accumulate(map(len, names))), _MAX_NAME_LIST_CHARACTERS))
    if len(names) > listed_count + 1:
        names = [*names[:listed_count], f"{len(names) - listed_count} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _get_sort_key(entry: LeaderboardEntry) -> tuple[float, bool, float, str]:
    """Break ties against the majority baseline, then by bundle size. Timings are not reproducible."""
    return (
        -(entry.validation["macro_f1"] or 0),
        entry.is_constant,
        entry.megabytes or 0,
        entry.name,
    )


def _select_winner(ordered: Sequence[ScoredContender]) -> ScoredContender:
    """Select the best contender within the speed limits, ignoring them if only a constant meets them."""
    eligible = [contender for contender in ordered if not contender.entry.speed_violation]
    return eligible[0] if any(not contender.entry.is_constant for contender in eligible) else ordered[0]


def _describe_test_result(
    winner: LeaderboardEntry, entries: Sequence[LeaderboardEntry], weak_labels: bool, *, has_failures: bool
) -> str:
    # Baselines come first, so that `format_names` never truncates them.
    entries = sorted(entries, key=lambda entry: not entry.is_baseline)
    differences = {entry.name: entry.against_winner for entry in entries if entry.against_winner}
    tied = [name for name, difference in differences.items() if not difference.is_significant]
    better = [
        name for name, difference in differences.items() if difference.is_significant and difference.value > 0
    ]
    metric_name = "macro-F1 in agreement with the labeller" if weak_labels else "macro-F1"
    clauses = [
        f"{winner.name} wins on validation and scores {winner.test['macro_f1']:.3f} {metric_name} on test"
    ]
    if better:
        clauses.append(f"{format_names(better)} scored significantly higher")
    if tied:
        clauses.append(f"{format_names(tied)} showed no significant difference from it")
    if differences and not better and not tied:
        others = "the others that finished" if has_failures else "every other contender"
        clauses.append(f"it is significantly better than {others}")
    return "; ".join(clauses) + "."


def _list_caveats(winner: LeaderboardEntry, entries: Sequence[LeaderboardEntry]) -> list[str]:
    sentences = []
    if winner.speed_violation:
        sentences.append(f"No contender meets the speed limit: the winner {winner.speed_violation}.")
    elif slow_names := [
        entry.name for entry in entries[: [contender.name for contender in entries].index(winner.name)]
    ]:
        sentences.append(f"{format_names(slow_names)} ranked higher but violated the speed limit.")
    tuned_names = [entry.name for entry in entries if entry.trial_count]
    untuned_names = [entry.name for entry in entries if not entry.trial_count and not entry.is_constant]
    if tuned_names and untuned_names:
        sentences.append(
            f"Hyperparameters were tuned for {format_names(tuned_names)}, "
            f"but not for {format_names(untuned_names)}."
        )
    if (repeat_count := max(len(entry.repeats) for entry in entries)) > 1:
        sentences.append(f"The tests include the variance across {repeat_count} repeats.")
    else:
        sentences.append(
            "Each contender had one seed, so the tests compare trained models, not architectures."
        )
    return sentences
