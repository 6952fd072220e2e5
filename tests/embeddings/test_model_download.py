"""A full run against a mock Hugging Face Hub that is initially unavailable."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.checkpoints import create_tiny_checkpoint
from tests.support.workspaces import Workspace, parse_stage_names


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        file = self.server.directory / self.path.rpartition("/")[2]
        content = file.read_bytes() if file.is_file() else b""
        self.send_response(403 if self.server.is_down else 200 if content else 404)
        if not self.server.is_down:
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header(
                *(("ETag", hashlib.sha256(content).hexdigest()) if content else NOT_FOUND_HEADER)
            )
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


NOT_FOUND_HEADER = ("X-Error-Code", "EntryNotFound")


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.directory, server.is_down = create_tiny_checkpoint(tmp_path / "hub"), True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_hub_outage_fails_only_encoder_and_next_run_retries(tmp_path, hub):
    student = {"options": {"teacher": "encoder", "altered": 1}, "train": {"max_epochs": 1}}
    contenders = {"cgwelstm": False, "encoder": {"options": {"model": "made-up/bert"}}, "distilled": student}
    params = {"study": "strongest", "contenders": contenders, "tune": {"trials": 0}, "jobs": 1}
    workspace = Workspace.create(tmp_path, params)
    workspace.env |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "cache"),
    }

    def get_errors():
        return {
            entry["name"]: entry["error"]
            for entry in workspace.read_leaderboard()["contenders"]
            if entry["error"]
        }

    workspace.run("moodvane", "run")
    assert get_errors().keys() == {"encoder", "distilled"}
    assert "made-up/bert cannot be downloaded" in get_errors()["encoder"]
    assert "made from encoder, which failed" in get_errors()["distilled"]

    hub.is_down = False
    assert parse_stage_names(workspace.run("moodvane", "run")) == ["train", "evaluate", "register"]
    assert not get_errors()
    assert [run.info.run_name for run in workspace.list_runs("train")].count("linear") == 1
    assert parse_stage_names(workspace.run("moodvane", "run")) == []
