import json
import os
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from slidescribe.errors import SlidescribeError
from slidescribe.files import write_text
from slidescribe.hub import ModelFolder, fetch_model

COMMIT = "c" * 40
FILES = ["config.json", "vocab.txt", "model.safetensors", "pytorch_model.bin", "modeling_own.py", "onnx/config.json"]
# The hub's client is imported first, as a user's program may do.
FETCH = """
import huggingface_hub.constants
from slidescribe import SlidescribeError, hub
for name in ["lab/open", "lab/open", "lab/gated", "lab/absent"]:
    try:
        folder = hub.fetch_model(name)
        print(folder.revision, *sorted(path.name for path in folder.path.iterdir()))
    except SlidescribeError as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        self.server.requests.append((self.command, self.path, self.headers["User-Agent"]))
        listing = json.dumps([{"type": "file", "path": name, "size": 2, "oid": name} for name in FILES])
        body = listing.encode() if "/tree/" in self.path else b"{}"
        status, code = (401, "GatedRepo") if "gated" in self.path else (404, "RepoNotFound")
        self.send_response(200 if "lab/open" in self.path else status)
        etag = sha1(self.path.rpartition("/")[2].encode()).hexdigest()
        for header in {
            "X-Error-Code": code,
            "X-Repo-Commit": COMMIT,
            "ETag": etag,
            "Content-Length": len(body),
        }.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_GET = do_HEAD = answer  # noqa: N815


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    """The lines that FETCH prints, and the requests that a hub on this machine saw."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path_factory.mktemp("hub")),
            "no_proxy": "127.0.0.1",
        }
        result = subprocess.run([sys.executable, "-c", FETCH], env=environment, capture_output=True, text=True)
        server.shutdown()
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines(), server.requests


def test_one_set_of_weights_is_fetched_and_no_code(fetched):
    lines, _ = fetched
    assert lines[:2] == [f"{COMMIT} config.json model.safetensors vocab.txt"] * 2


def test_the_second_use_stays_offline(fetched):
    _, requests = fetched
    assert sum("/tree/" in path for _, path, _ in requests) == 1


def test_requests_name_a_model_and_tell_nothing_about_the_user(fetched):
    _, requests = fetched
    assert all("lab/" in path for _, path, _ in requests)
    assert {part.partition("/")[0] for *_, agent in requests for part in agent.split("; ")} == {
        "unknown",
        "hf_hub",
        "python",
    }


def test_a_gated_or_absent_model_is_one_line_with_the_cure(fetched):
    *_, gated, absent = fetched[0]
    assert "hf auth login" in gated
    assert absent.startswith("Could not download lab/absent")


@pytest.mark.parametrize(
    ("weights", "is_whole"),
    [([], False), (["model"], True), (["model-1-of-2"], False), (["model-1-of-2", "model-2-of-2"], True)],
)
def test_a_cache_that_another_program_filled_serves_offline(weights, is_whole, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model = tmp_path / "models--lab--open"
    snapshot = model / "snapshots" / COMMIT
    write_text(model / "refs" / "main", COMMIT)
    write_text(snapshot / "config.json", "{}")
    for name in weights:
        write_text(snapshot / f"{name}.safetensors", "")
    if is_whole:
        assert fetch_model("lab/open") == ModelFolder(snapshot, COMMIT)
    else:
        write_text(model / f"slidescribe-{COMMIT}", "")  # Left from before the cache was cleared.
        with pytest.raises(SlidescribeError, match="Could not download"):
            fetch_model("lab/open")


def test_a_folder_is_used_as_it_is(tmp_path):
    assert fetch_model(str(tmp_path)) == ModelFolder(tmp_path, None)


def test_a_mistyped_folder_is_not_looked_up(tmp_path):
    with pytest.raises(SlidescribeError, match="neither a folder nor a hub id"):
        fetch_model(str(tmp_path / "absent"))
