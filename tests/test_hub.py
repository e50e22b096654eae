import json
import os
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants

import slidescribe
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
REPORT = f"""
import slidescribe
for name in ["lab/open", "lab/open", "lab/open@{COMMIT}", "lab/absent", "models/mistyped"]:
    try:
        print(repr(slidescribe.report("features", name)[0].best_guess))
    except slidescribe.SlidescribeError as error:
        print(error)
"""
ACCESS = """
import os
from slidescribe import hub
print(hub.has_access("lab/open"), end=" ")
os.environ["HF_TOKEN"] = "made-up"
print(hub.has_access("lab/open"), hub.has_access("lab/gated"))
"""


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        self.server.requests.append((self.command, self.path, self.headers["User-Agent"]))
        files, name = self.server.files, self.path.partition("/resolve/")[2].partition("/")[2]
        listing = json.dumps([{"type": "file", "path": name, "size": 2, "oid": name} for name in files])
        body = listing.encode() if "/tree/" in self.path else files.get(name, b"{}")
        status, code = (401, "GatedRepo") if "gated" in self.path else (404, "RepoNotFound")
        self.send_response(200 if "lab/open" in self.path else status)
        etag = sha1(name.encode()).hexdigest()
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


def with_hub(code, folder, files):
    """The lines that `code` prints, and the requests that a hub on this machine saw. It has `files` as lab/open."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.files = [], files
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(folder / "hub"),
            "no_proxy": "127.0.0.1",
        }
        result = subprocess.run(
            [sys.executable, "-c", code], env=environment, cwd=folder, capture_output=True, text=True
        )
        server.shutdown()
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines(), server.requests


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    return with_hub(FETCH, tmp_path_factory.mktemp("fetched"), dict.fromkeys(FILES, b"{}"))


def test_access_is_asked_about_only_for_a_user_who_is_logged_in(tmp_path):
    lines, requests = with_hub(ACCESS, tmp_path, {})
    assert lines == ["False True False"]
    assert len(requests) == 2


def test_one_laboratorys_model_drafts_from_the_hub_as_from_its_folder(slide_model, phantoms, tiny_encoder, tmp_path):
    [local] = slidescribe.report(
        min(phantoms.test.iterdir()), slide_model, features=tmp_path / "features", encoder=str(tiny_encoder)
    )
    files = {path.relative_to(slide_model).as_posix(): path.read_bytes() for path in slide_model.rglob("*.*")}
    (tmp_path / "models").mkdir()
    lines, requests = with_hub(REPORT, tmp_path, files | {"setup.py": b"", "pytorch_model.bin": b""})
    assert lines[:3] == [repr(local.best_guess)] * 3
    assert lines[3].startswith("lab/absent is not a folder here. Could not download")
    assert lines[4].startswith(f"{Path('models/mistyped')} is not a model")
    assert sum("/tree/" in path for _, path, _ in requests) == 1
    assert not [path for _, path, _ in requests if path.endswith((".py", ".bin")) or "mistyped" in path]
    assert ModelCard.load(slide_model / "README.md").data.library_name == "slidescribe"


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
