"""The stored format of the collection's state."""

import json

from moodvane.collection.store import CollectionState


def test_state_file_keeps_released_keys(tmp_path):
    content = {
        "cursors": {"a1": {"newest": "9", "gaps": [["2", "5"]]}},
        "read_from_x": 12,
        "deleted": ["3", "4"],
        "purged": 1,
    }
    (path := tmp_path / ".state.json").write_text(json.dumps(content))
    state = CollectionState.read(tmp_path)
    assert (state.x_read_count, state.deleted_ids, state.purged_count) == (12, ["3", "4"], 1)
    path.unlink()
    state.write(tmp_path)
    assert json.loads(path.read_text()) == content
