"""Execution of a Great Expectations suite, and generation of its Data Docs."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import great_expectations as gx
import polars as pl
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from moodvane.utils.atomic_io import write_directory_atomically

# The generated pages include a tracking logo, and scripts and stylesheets from remote hosts.
_REMOTE_RESOURCE_PATTERN = re.compile(
    r"""<script\b.*?</script>|<(?:link|img)\b[^>]*"https?://[^>]*>|url\(['"]?https?://[^)]*\)""", re.DOTALL
)
_STYLE = """<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
nav, footer, button, .sticky, .collapse, [data-toggle=collapse] { display: none !important }
h4, h5, h6 { font-size: 1.1rem; margin: 1.5rem 0 .3rem }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #ddd; padding: .3rem .6rem; text-align: left; vertical-align: top }
.badge { background: #eee; padding: 0 .3em; border-radius: 3px }
td:first-child .text-success::before { content: "passed"; color: #176b2c }
td:first-child .text-danger::before { content: "failed"; color: #b3261e; font-weight: bold }
</style>"""


def run_suite(
    frame: pl.DataFrame, expectations: Sequence[gx.expectations.Expectation], docs_directory: Path
) -> list[bool]:
    """Return whether each expectation passes, and write the Data Docs to `docs_directory/index.html`."""
    with write_directory_atomically(docs_directory) as temporary_directory:
        site = {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": {
                "class_name": "TupleFilesystemStoreBackend",
                "base_directory": str(temporary_directory.resolve()),
            },
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        }
        config = DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            data_docs_sites={"moodvane": site},
            progress_bars=ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        )
        context = gx.get_context(project_config=config, mode="ephemeral")
        asset = context.data_sources.add_pandas("moodvane").add_dataframe_asset("posts")
        for index, expectation in enumerate(expectations):
            expectation.meta = {"index": index}
        suite = context.suites.add(gx.ExpectationSuite("posts", expectations=list(expectations)))
        definition = gx.ValidationDefinition(
            name="posts", data=asset.add_batch_definition_whole_dataframe("all"), suite=suite
        )
        suite_result = context.validation_definitions.add(definition).run(
            batch_parameters={"dataframe": frame.to_pandas()}
        )
        context.build_data_docs()
        _remove_remote_resources(temporary_directory)
    passed = {
        result.expectation_config.meta["index"]: bool(result.success) for result in suite_result.results
    }
    return [passed[index] for index in range(len(expectations))]


def _remove_remote_resources(site_directory: Path) -> None:
    """Make the pages self-contained. The index needs scripts, so redirect it to the only result."""
    for page in site_directory.rglob("*.html"):
        content = _REMOTE_RESOURCE_PATTERN.sub("", page.read_text("utf-8"))
        page.write_text(content.replace("</head>", f"{_STYLE}</head>"), "utf-8")
    (result,) = (
        page.relative_to(site_directory).as_posix() for page in site_directory.glob("validations/**/*.html")
    )
    link = f'<meta http-equiv="refresh" content="0; url={result}"><a href="{result}">Validation result</a>'
    (site_directory / "index.html").write_text(f"<!doctype html><title>Data Docs</title>{link}\n")
    shutil.rmtree(site_directory / "static" / "images")
