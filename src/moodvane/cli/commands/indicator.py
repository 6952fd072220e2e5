"""`moodvane indicator`: sentiment for each asset and time interval."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from moodvane import paths
from moodvane.cli.json_option import json_option, print_json
from moodvane.cli.model_option import model_option
from moodvane.cli.reader_options import add_reader_options, load_scrape_settings
from moodvane.registry.model_uri import load_model
from moodvane.settings.choices import Interval
from moodvane.utils.logging import get_console

if TYPE_CHECKING:
    import polars as pl

    from moodvane.indicator.builder import Indicator
    from moodvane.indicator.runner import IndexResult

logger = logging.getLogger(__name__)

_DEMO_DIRECTORY = Path(__file__).parents[2] / "indicator" / "demo"
_OUTPUT_DIRECTORY = paths.REPORTS_DIRECTORY / "indicator"
_MAX_SUMMARIZED_ASSETS = 3


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--demo", is_flag=True, help="Use a small synthetic set of posts and prices.")
@click.option(
    "--frame",
    "interval",
    type=click.Choice(get_args(Interval)),
    help="The interval length.  [default: 1h; 1d for dates without times]",
)
@click.option("--prices", metavar="FILE", help="Add prices, and the correlation with returns.")
@click.option(
    "--asset", "assets", multiple=True, metavar="TICKER", help="Output only this asset. Repeatable."
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"The .csv or .parquet file, next to the report.  [default: {_OUTPUT_DIRECTORY / 'index.csv'}]",
)
@click.option(
    "--history", metavar="DIRECTORY|URI", help="Update the index stored there, scoring only new posts."
)
@click.option("--publish", "target", metavar="DIRECTORY|URI", help="Publish JSON there, with a history.")
@click.option("--backfill", is_flag=True, help="Replace the rows that earlier models published.")
@click.option("--complete", is_flag=True, help="The input has all posts: remove any others from the history.")
@json_option
@model_option
@add_reader_options
def command(
    files: tuple[str, ...],
    demo: bool,
    interval: Interval | None,
    prices: str | None,
    assets: tuple[str, ...],
    output: Path | None,
    history: str | Path | None,
    target: str | None,
    backfill: bool,
    complete: bool,
    as_json: bool,
    model: str,
    scrape_overrides: dict[str, Any],
) -> None:
    """Compute the sentiment index per asset and interval, with an HTML report."""
    from moodvane.indicator import publishing
    from moodvane.indicator.outputs import OutputPaths, validate_output_paths, write_outputs
    from moodvane.indicator.runner import build_input_scope, compute_index
    from moodvane.settings.loading import load_settings
    from moodvane.settings.schema import Settings

    if demo == bool(files) or (demo and (history or target)):
        raise click.UsageError("Pass either files of posts, or --demo without --history and --publish.")
    if demo:
        files = (str(_DEMO_DIRECTORY / "made-up-posts.csv"),)
        prices = str(_DEMO_DIRECTORY / "made-up-prices.csv")
        settings, interval = Settings(), interval or "6h"
        scrape_settings = settings.scrape
    else:
        scrape_settings, settings = load_scrape_settings(scrape_overrides), load_settings()
    output_paths = OutputPaths(output or _OUTPUT_DIRECTORY / ("made-up.csv" if demo else "index.csv"))
    validate_output_paths(output_paths, [*files, *filter(None, [prices])])
    if target:
        history = history or publishing.get_history_directory(target)

    loaded_model = load_model(model)
    with get_console().status("Scoring posts"):
        result = compute_index(
            files,
            loaded_model,
            scrape_settings,
            settings.indicator,
            build_input_scope(files, is_complete=complete),
            interval=interval,
            prices_path=prices,
            assets=assets,
            history_location=history,
            target=target,
            backfill=backfill,
            monitor_settings=settings.monitor,
        )
    title = "made-up posts" if demo else ", ".join(Path(file).name for file in files[:3])
    correlations = write_outputs(result, output_paths, title)
    _log_counts(result.indicator, result.interval, loaded_model.version)
    _log_drift(result.indicator)
    if correlations is not None:
        _log_correlations(result, correlations)
        logger.info(f"Wrote all correlations to {output_paths.correlations}.")
    logger.info(
        f"Wrote {len(result.indicator.indices[result.interval]):,} rows of {result.interval} to "
        f"{output_paths.index}. Open {output_paths.report} in a browser."
    )
    if target:
        logger.info(f"Published to {target}, with its history in {history}.")
    if as_json:
        indicator = result.indicator
        summary = {
            "index": output_paths.index,
            "report": output_paths.report,
            "interval": result.interval,
            "model_version": loaded_model.version,
            "rows": len(indicator.indices[result.interval]),
            "posts": indicator.post_count,
            "scored": indicator.scored_count,
            "excluded": indicator.excluded_counts,
            "drift": indicator.drift.to_dict(details=True),
            "correlations": None if correlations is None else correlations.to_dicts(),
        }
        print_json(summary)


def _log_counts(indicator: Indicator, interval: Interval, model_version: str) -> None:
    index = indicator.indices[interval]
    logger.info(
        f"{indicator.post_count:,} distinct posts, of which {indicator.scored_count:,} were scored now "
        f"by model {model_version}."
    )
    exclusions = ", ".join(f"{count:,} {reason}" for reason, count in indicator.excluded_counts.items())
    logger.info(f"Excluded: {exclusions}.")
    if date_only_count := indicator.date_only_count:
        logger.info(f"{date_only_count:,} posts have no time of day, and count only in 1d, 2d and 1w.")
    logger.info(f"Duplicates within an interval, counted once: {indicator.duplicate_counts[interval]:,}.")
    capped = f"{indicator.capped_counts[interval]:,}" if indicator.capped_counts else "none (no authors)"
    logger.info(f"Posts down-weighted by the author cap: {capped}.")
    if frozen_count := (index["model_version"] != model_version).sum():
        logger.info(
            f"{frozen_count:,} rows keep the scores of an earlier model. "
            "To replace them, pass their posts with --backfill."
        )
    if in_sample_count := index["in_sample"].sum():
        logger.info(
            f"{in_sample_count:,} rows begin before the model's training cutoff and are marked in_sample."
        )


def _log_drift(indicator: Indicator) -> None:
    drift = indicator.drift
    if drift.is_unfamiliar:
        logger.warning("\n  ".join([drift.summary, *(signal.reason for signal in drift.signals)]))
    else:
        logger.info(drift.summary)


def _log_correlations(result: IndexResult, correlations: pl.DataFrame) -> None:
    from moodvane.indicator.correlation import summarize_correlations

    for asset in result.priced_assets[:_MAX_SUMMARIZED_ASSETS]:
        logger.info(f"{asset}: {summarize_correlations(correlations.filter(asset=asset), result.interval)}")
