"""Export of the leaderboard as CSV, Markdown and LaTeX, and of the test predictions."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from moodvane.evaluation.bootstrap import BootstrapSample
from moodvane.evaluation.contender_scoring import ScoredContender
from moodvane.evaluation.leaderboard import Leaderboard, LeaderboardEntry
from moodvane.inference.columns import get_probability_columns
from moodvane.posts.writers import write_table
from moodvane.rendering.html import format_interval, format_number

_HEADLINE_METRICS = {
    "macro_f1": "Test macro-F1",
    "accuracy": "Accuracy",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "roc_auc": "ROC AUC",
}


def write_tables(
    output_directory: Path, leaderboard: Leaderboard, scored: Sequence[ScoredContender], test: BootstrapSample
) -> None:
    """Write the leaderboard, the predictions and the probabilities to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = [_flatten_entry(leaderboard, entry) for entry in leaderboard.contenders]
    write_table(pl.DataFrame(rows, infer_schema_length=None), output_directory / "leaderboard.csv")
    (output_directory / "leaderboard.md").write_text(format_markdown(leaderboard), encoding="utf-8")
    (output_directory / "leaderboard.tex").write_text(format_latex(leaderboard), encoding="utf-8")
    label_names, order = pl.Series(test.labels), [entry.name for entry in leaderboard.finished]
    scored = sorted(scored, key=lambda contender: order.index(contender.entry.name))
    posts = test.posts.select("id", "text", "label", *["target"] * any(test.target_names))
    predicted = {
        f"by {contender.entry.name}": label_names.gather(contender.probabilities[0].argmax(axis=1))
        for contender in scored
    }
    write_table(posts.with_columns(**predicted), output_directory / "predictions.csv")
    probability_columns = get_probability_columns(test.labels, ("id", "label", "contender", "seed", "fold"))
    probability_frames = [
        posts.select("id", "label")
        .with_columns(contender=pl.lit(contender.entry.name), seed=repeat.seed, fold=repeat.fold)
        .hstack(pl.DataFrame(probabilities.round(6), schema=probability_columns, orient="row"))
        for contender in scored
        for repeat, probabilities in zip(contender.entry.repeats, contender.probabilities, strict=True)
    ]
    write_table(pl.concat(probability_frames), output_directory / "probabilities.parquet")


def format_markdown(leaderboard: Leaderboard) -> str:
    """Format the leaderboard and the verdict as a Markdown table and paragraph."""
    header, *rows = _build_table_rows(leaderboard)
    alignment_row = [":--", *["--:"] * (len(header) - 2), ":--"]
    table = "".join(f"| {' | '.join(row)} |\n" for row in [header, alignment_row, *rows])
    return f"{table}\n{leaderboard.verdict}\n".replace("_", r"\_")


def format_latex(leaderboard: Leaderboard) -> str:
    """Format a `booktabs` table. Contender names contain only letters, digits, `.`, `-` and `_`."""
    escapes = str.maketrans({"_": r"\_", "%": r"\%", "–": "--"})
    header, *rows = [" & ".join(row).translate(escapes) + r" \\" for row in _build_table_rows(leaderboard)]
    columns = "l" + "r" * (header.count("&") - 1) + "l"
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([f"% {leaderboard.verdict}", *lines, "\\end{tabular}\n"])


def _build_table_rows(leaderboard: Leaderboard) -> list[list[str]]:
    first, *others = _HEADLINE_METRICS.values()
    rows = [
        ["Contender", "Validation macro-F1", first, "95% interval", *others, "Trials", "Posts/s", "On test"]
    ]
    for entry in leaderboard.contenders:
        first, *others = (format_number(entry.test.get(name)) for name in _HEADLINE_METRICS)
        interval = format_interval(entry.intervals.get("macro_f1"))
        speed = format_number(entry.timings.posts_per_second if entry.timings else None, ",.0f")
        validation_score = format_number(entry.validation.get("macro_f1"))
        rows.append(
            [
                entry.name,
                validation_score,
                first,
                interval,
                *others,
                str(entry.trial_count),
                speed,
                leaderboard.get_standing(entry),
            ]
        )
    return rows


def _flatten_entry(leaderboard: Leaderboard, entry: LeaderboardEntry) -> dict[str, object]:
    row: dict[str, object] = {"name": entry.name, "standing": leaderboard.get_standing(entry)}
    row["validation_macro_f1"] = entry.validation.get("macro_f1")
    for name, (low, high) in entry.intervals.items():
        row |= {f"test_{name}": entry.test[name], f"test_{name}_low": low, f"test_{name}_high": high}
    row["test_calibration_error"] = entry.test.get("calibration_error")
    difference = entry.against_winner
    row |= {
        "against_winner": difference.value if difference else None,
        "p_holm": difference.p if difference else None,
    }
    row |= entry.timings.model_dump() if entry.timings else {}
    metadata_fields = {
        "architecture",
        "error",
        "trial_count",
        "excluded_post_count",
        "paper",
        "reconstruction",
        "parameters",
        "megabytes",
    }
    return (
        row
        | {"repeats": len(entry.repeats), "test_macro_f1_sd": entry.macro_f1_stdev}
        | entry.model_dump(include=metadata_fields)
    )
