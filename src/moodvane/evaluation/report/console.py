"""The leaderboard as a terminal table."""

from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from moodvane.evaluation.leaderboard import Leaderboard
from moodvane.rendering.html import format_interval, format_number

_MAX_CONSOLE_ROWS = 25


def print_leaderboard(path: Path) -> None:
    """Print the top entries, the winner, the baselines, the failures and the verdict."""
    leaderboard = Leaderboard.read(path)
    numeric_headers = ("validation\nmacro-F1", "test\nmacro-F1", "95% interval", "test\naccuracy", "posts/s")
    columns = [Column(title, justify="right", no_wrap=True) for title in numeric_headers]
    table = Table(Column("contender", overflow="fold"), *columns, "on test", box=None, pad_edge=False)
    for rank, entry in enumerate(leaderboard.finished):
        if rank < _MAX_CONSOLE_ROWS or entry.name == leaderboard.winner or entry.is_baseline:
            table.add_row(
                entry.name,
                format_number(entry.validation["macro_f1"]),
                format_number(entry.test["macro_f1"]),
                format_interval(entry.intervals["macro_f1"]),
                format_number(entry.test["accuracy"]),
                format_number(entry.timings.posts_per_second if entry.timings else None, ",.0f"),
                leaderboard.get_standing(entry),
                style="bold" if entry.name == leaderboard.winner else None,
            )
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # Do not wrap long names in redirected output.
        console.width = 200
    console.print(table)
    if hidden_count := len(leaderboard.finished) - table.row_count:
        console.print(f"{hidden_count} more are in the report.")
    for entry in leaderboard.failed:
        console.print(f"{entry.name} failed: {entry.error}", soft_wrap=True)
    console.print(f"\n{leaderboard.verdict}", soft_wrap=True)
