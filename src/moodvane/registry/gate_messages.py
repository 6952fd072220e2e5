"""Formatting of gate results for `decision.json`, MLflow and the terminal."""

from moodvane.registry.comparison import Comparison, Subset
from moodvane.registry.gate import (
    ChampionTooSlow,
    GateResult,
    LabelMismatch,
    NewClassValues,
    TooFewPosts,
    WeakTestLabels,
)

_MANUAL_PROMOTION_HINT = "To replace the champion anyway, run `moodvane promote`."
_SUBSET_DESCRIPTIONS: dict[Subset, str] = {
    "all": "{:,} test posts that neither was fitted on",
    "new": "the {:,} that arrived since the champion was trained",
    "older": "the {:,} that predate the champion",
    "unused": "the {:,} that no earlier attempt used",
    "used": "the {:,} that earlier attempts used",
    "newest": "the newest {:,}",
}


def format_gate_result(result: GateResult) -> str:
    """Explain `result` in sentences whose subject is the challenger."""
    match result:
        case LabelMismatch(challenger_labels, champion_labels):
            return (
                f"Its labels are {'/'.join(challenger_labels)} and the champion's are "
                f"{'/'.join(champion_labels)}, so the models cannot be compared and clients would receive "
                f"different labels. {_MANUAL_PROMOTION_HINT}"
            )
        case NewClassValues():
            return "It is the same classifier as the previous champion, with the new scrape.class_values."
        case WeakTestLabels():
            return f"The test posts have no human labels to compare the models on. {_MANUAL_PROMOTION_HINT}"
        case ChampionTooSlow(violation):
            return f"It meets the speed limit, while the previous champion {violation}."
        case TooFewPosts(post_count, min_post_count):
            return (
                f"Only {post_count} distinct test posts are unseen by both models, and register.min_posts "
                f"is {min_post_count}. {_MANUAL_PROMOTION_HINT}"
            )
        case Comparison():
            return _format_comparison(result)


def _format_comparison(comparison: Comparison) -> str:
    def format_posts(subset: Subset) -> str:
        return _SUBSET_DESCRIPTIONS[subset].format(comparison.gains[subset].post_count)

    gains = comparison.gains
    evidence = "Its macro-F1 against the champion's is " + ", and ".join(
        f"{gains[subset].value:+.3f} on {format_posts(subset)} "
        f"(p = {gains[subset].gain_p_value:.2g}, alpha = {alpha:.2g})"
        for subset, alpha in comparison.alphas.items()
    )
    if comparison.passed:
        return f"{evidence}: a significant gain, with no significant loss on any subset."
    if any(comparison.is_gain.values()):
        subset = next(subset for subset, is_loss in comparison.is_loss.items() if is_loss)
        return (
            f"{evidence}, but it is significantly worse on {format_posts(subset)} "
            f"({gains[subset].value:+.3f}). {_MANUAL_PROMOTION_HINT}"
        )
    if attempt_count := comparison.previous_attempt_count:
        return (
            f"{evidence}, which is no significant gain. Earlier attempts on these test posts "
            f"({attempt_count}) lowered alpha; newly labelled posts restore it."
        )
    return f"{evidence}, which is no significant gain."
