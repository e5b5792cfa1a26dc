"""The real huggingface_hub against a hub on the loopback interface."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.base.errors import PocketbenchError
from orchestrator.export import hub, llama, sources
from tests.export import handmade

constants = pytest.importorskip("huggingface_hub.constants")

pytestmark = pytest.mark.slow
COMMIT = "c" * 40
SOURCE = sources.parse(f"hf:owner/net@{COMMIT}")


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        file = self.server.folder / self.path.rpartition("/")[2]
        content = file.read_bytes() if file.is_file() else b""
        status = self.server.refusal or (200 if file.is_file() else 404)
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as running:
        running.folder, running.refusal = handmade.checkpoint(tmp_path / "served"), None
        url = f"http://127.0.0.1:{running.server_port}"
        settings = {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.mark.parametrize("marks", [True, False], ids=["our cache", "the cache of hf download"])
def test_a_cached_sharded_checkpoint_works_offline(server, tmp_path, monkeypatch, marks):
    (server.folder / "tokenizer.json").rename(server.folder / "tokenizer.model")
    folder = hub.download(SOURCE)
    assert {path.name for path in folder.iterdir()} == {path.name for path in server.folder.iterdir()}
    if not marks:
        shutil.rmtree(next(tmp_path.rglob(".no_exist")))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert hub.download(SOURCE) == folder


@pytest.mark.parametrize("lost", ["model-1.safetensors", llama.INDEX, "tokenizer.json"])
def test_a_file_that_is_not_cached_fails_offline(server, monkeypatch, lost):
    (hub.download(SOURCE) / lost).unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(PocketbenchError, match="Check the network"):
        hub.download(SOURCE)


def test_a_refusal_is_not_blamed_on_the_network(server):
    server.refusal = 403
    for step, source in ((hub.download, SOURCE), (hub.revision, sources.parse("hf:owner/net"))):
        with pytest.raises(PocketbenchError, match=r"HTTP 403.*HF_TOKEN") as failure:
            step(source)
        assert "network" not in failure.value.message
