"""Resumable pagination of newest-first timelines. An interrupted run records the id ranges it skipped."""

from collections.abc import Callable, Iterator
from typing import Any

from moodvane.collection.store import CollectionWriter

type Record = dict[str, Any]
type PageFetcher = Callable[[str, str | None], Iterator[list[Record]]]
"""Yields the pages between two exclusive ids, newest first. An upper id of None means no upper bound."""


def paginate_timeline(
    writer: CollectionWriter,
    cursor_name: str,
    start_id: str,
    fetch_pages: PageFetcher,
    save_records: Callable[[list[Record]], None],
) -> Iterator[bool]:
    """Fetch the new records, then the gaps of earlier runs.

    Yields True after each page, so that the caller can stop or interleave timelines. The cursor stores
    the newest id seen and the unread id ranges below it.
    """
    cursor = writer.state.cursors.get(cursor_name, {"newest": start_id, "gaps": []})
    newest_id, gaps = cursor["newest"], [(cursor["newest"], None), *cursor["gaps"]]

    def save_cursor() -> None:
        writer.save_cursor(cursor_name, {"newest": newest_id, "gaps": list(gaps)})

    while gaps:
        lower_id, upper_id = gaps[0]
        for page in fetch_pages(lower_id, upper_id):
            # Known and filtered posts use no capacity, so consume the rest of the page before the next one.
            while records := page[: writer.remaining_count]:
                page = page[len(records) :]
                save_records(records)
                if gaps[0][1] is None:
                    newest_id = str(records[0]["id"])
                gaps[0] = (lower_id, str(records[-1]["id"]))
                save_cursor()
            yield True
        del gaps[0]
        save_cursor()
