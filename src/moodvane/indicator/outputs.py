"""The output files of `moodvane indicator`: the index, the report and the correlations."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from moodvane.errors import SettingsError
from moodvane.indicator.correlation import compute_lagged_correlations
from moodvane.indicator.report import is_indicator_report, write_page
from moodvane.indicator.runner import IndexResult
from moodvane.posts.writers import write_table


@dataclass(frozen=True)
class OutputPaths:
    """The path of the index, and the paths derived from it."""

    index: Path

    @property
    def report(self) -> Path:
        """The HTML report."""
        return self.index.with_suffix(".html")

    @property
    def correlations(self) -> Path:
        """The lagged correlations, which are written only if there are prices."""
        return self.index.with_stem(f"{self.index.stem}-correlations")


def validate_output_paths(paths: OutputPaths, inputs: Iterable[str]) -> None:
    """Raise `SettingsError` for an unsupported suffix, or to protect `inputs` and unrelated HTML files."""
    if paths.index.suffix.lower() not in (".csv", ".parquet"):
        raise SettingsError(f"--output must have the suffix .csv or .parquet; received {paths.index}.")
    index_path = paths.index.resolve()
    for name in inputs:
        input_path = Path(name).expanduser().resolve()
        if index_path.is_relative_to(input_path) or index_path.match(str(input_path)):
            raise SettingsError(f"--output {paths.index} overlaps the input {name}. Choose another path.")
    if paths.report.exists() and not is_indicator_report(paths.report):
        raise SettingsError(
            f"--output {paths.index} would overwrite {paths.report}, which is not an indicator report. "
            "Choose another path."
        )


def write_outputs(result: IndexResult, paths: OutputPaths, title: str) -> pl.DataFrame | None:
    """Write the output files. Return the correlations, or None if `result` has no prices."""
    indicator, interval, prices = result.indicator, result.interval, result.prices
    write_table(result.to_dataframe(), paths.index)
    write_page(paths.report, indicator, interval, title, prices)
    if prices is None:
        return None
    index = indicator.indices[interval]
    correlations = compute_lagged_correlations(index, prices, interval, indicator.settings.lags)
    write_table(correlations, paths.correlations)
    return correlations
