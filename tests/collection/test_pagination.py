from hypothesis import example, given
from hypothesis import strategies as st

from moodvane.collection.pagination import paginate_timeline
from moodvane.collection.store import CollectionState


class InMemoryWriter:
    """An in-memory `CollectionWriter`. Filtered posts, like known ones, do not count towards `max_posts`."""

    def __init__(self, state, max_posts, filtered_ids):
        self.state, self.remaining_count, self.filtered_ids, self.ids = state, max_posts, filtered_ids, []

    def save_records(self, records):
        self.ids += [record["id"] for record in records]
        self.remaining_count -= sum(record["id"] not in self.filtered_ids for record in records)
        assert self.remaining_count >= 0

    def save_cursor(self, name, cursor):
        self.state.cursors[name] = cursor
        self.state.cursors = CollectionState.model_validate_json(
            self.state.model_dump_json(by_alias=True)
        ).cursors


@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(1, 9), st.integers(1, 5))),
    st.integers(1, 9),
    st.sets(st.integers(1, 30)),
)
@example(runs=[(9, 2, 5)], page_size=5, filtered_ids={9, 8})
def test_pagination_reads_each_post_once_for_any_arrivals_limits_and_interruptions(
    runs, page_size, filtered_ids
):
    state, post_count, read_ids = CollectionState(), 0, []

    def fetch_pages(lower_id, upper_id):
        ids = range(int(upper_id or post_count + 1) - 1, int(lower_id), -1)
        for start in range(0, len(ids), page_size):
            yield [{"id": post_id} for post_id in ids[start : start + page_size]]

    for new_count, max_posts, max_pages in [*runs, (0, 10_000, 10_000)]:
        post_count += new_count
        writer = InMemoryWriter(state, max_posts, filtered_ids)
        for page_count, _ in enumerate(
            paginate_timeline(writer, "query", "0", fetch_pages, writer.save_records), start=1
        ):
            if page_count == max_pages or not writer.remaining_count:
                break
        read_ids += writer.ids
    assert sorted(read_ids) == list(range(1, post_count + 1))
