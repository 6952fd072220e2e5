import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from moodvane.indicator import report
from tests.support.bundles import generate_posts
from tests.support.servers import run_cli

MARKUP_TEXT = "awful </script><img src=x onerror=\"document.title='ran'\"> {{ 7*7 }} $5 to $6 and more"
START = datetime(2025, 1, 6, tzinfo=UTC)


@pytest.fixture
def page(bundle, in_tmp):
    """A report of five positive days of BTC, with an empty day, a negative hour and markup in a ticker."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    posts = generate_posts(1500, seed=9).filter(label="positive").head(480).select("text")
    row_index = pl.int_range(pl.len())
    posts = posts.with_columns(created_at=START + row_index * timedelta(minutes=15), asset=pl.lit("BTC"))
    negative_posts = {
        "text": [f"{MARKUP_TEXT} {n}" for n in range(30)],
        "created_at": START + timedelta(hours=30),
        "asset": "BTC",
    }
    markup_asset_posts = posts.head(3).with_columns(asset=pl.lit("<b>x</b>"))
    pl.concat(
        [posts.filter(pl.col("created_at").dt.day() != 8), pl.DataFrame(negative_posts), markup_asset_posts]
    ).write_csv("posts.csv")
    posts.select(time="created_at", asset="asset", price=100 + row_index.sin()).write_csv("prices.csv")
    run_cli(
        "indicator", "posts.csv", "--prices", "prices.csv", "--model", str(bundle), "--output", "index.csv"
    )

    with sync_playwright() as playwright:
        page, errors, requests = playwright.chromium.launch(executable_path=chromium).new_page(), [], []
        page.set_default_timeout(240_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((in_tmp / "index.html").as_uri())
        yield page
        assert (errors, {url.partition("#")[0] for url in requests}) == (
            [],
            {(in_tmp / "index.html").as_uri()},
        )


def count_plotted_rows(page):
    return page.evaluate(
        "document.getElementById('chart').data.find((trace) => trace.name === 'Value').x.length"
    )


def list_assets(page):
    return page.locator("#overview tbody button").all_inner_texts()


@pytest.mark.slow
def test_report_renders_and_responds_to_input_in_browser(page):
    page.click("#spikes button")
    assert "2025-01-07 06:00" in page.inner_text("#selected")
    assert MARKUP_TEXT in page.inner_text("#posts")
    assert page.locator("img").count() == 0
    assert "from 4 posts in the hour from 2025-01-10 23:00" in page.inner_text("#summary")
    assert count_plotted_rows(page) == 4 * 24  # The empty day has no rows.
    assert page.locator("#chart .scatterlayer .trace").count() >= 7
    assert page.inner_text("#capped") == "no authors"
    assert page.locator("#lags tbody tr").count() == 7

    page.press("#chart", "ArrowRight")
    assert "2025-01-07 07:00" in page.inner_text("#selected")
    page.locator("#chart").scroll_into_view_if_needed()
    box = page.locator("#chart .nsewdrag").first.bounding_box()
    y, hour_width = box["y"] + 50, box["width"] / (5 * 24)
    page.mouse.click(box["x"] + 10.5 * hour_width, y)
    page.wait_for_selector("#selected:has-text('2025-01-06 10:00')")
    page.mouse.move(box["x"] + 20.5 * hour_width, y)
    page.mouse.down()
    page.mouse.move(box["x"] + 40.5 * hour_width, y, steps=3)
    page.mouse.up()
    page.wait_for_selector("#ranges [value=All][aria-pressed=false]")
    assert count_plotted_rows(page) == 21

    page.click("#intervals [value='1d']")
    page.wait_for_selector("#selected:has-text('in the day')")
    assert count_plotted_rows(page) == 4
    assert page.inner_text("#correlation-summary").startswith("Insufficient data")

    assert list_assets(page) == ["BTC", "<B>X</B>"]
    page.click("#overview [value=volume]")
    assert list_assets(page) == ["<B>X</B>", "BTC"]
    page.fill("#min-posts", "4")
    assert list_assets(page) == ["BTC"]
    page.fill("#min-posts", "")
    page.fill("#filter", "x")
    assert list_assets(page) == ["<B>X</B>"]
    page.click("#overview tbody button")
    assert page.inner_text("#selected") == "<B>X</B> in the day from 2025-01-06"
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    assert page.inner_text("#selected:not(:empty)") == "<B>X</B> in the day from 2025-01-06"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_row_budget_keeps_latest_rows_of_every_asset(monkeypatch):
    monkeypatch.setattr(report, "_ROW_BUDGET", 110)
    index = pl.DataFrame({"asset": [*"A" * 100, *"B" * 100, *"C" * 100, *"D" * 5], "start": range(305)})
    rows = report._select_embedded_rows(index, list("CABD"))
    latest = rows.group_by("asset", maintain_order=True).agg(pl.len(), pl.col("start").max())
    assert latest.rows() == [("A", 100, 99), ("B", 30, 199), ("C", 100, 299), ("D", 5, 304)]
