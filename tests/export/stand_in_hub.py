"""A hub on the loopback interface for the real huggingface_hub, which records what it is asked.

It answers as that client's `file_download.py` and `hf_raise_for_status` expect: the commit and the ETag in
headers, the kind of a refusal in `X-Error-Code`, and a large file as a redirect to another host.
"""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40
LARGE = (".safetensors", ".bin", ".pte", ".ptd")
SIGNATURE = "signed-for-this-download"


class Request(NamedTuple):
    method: str
    file: str
    authorization: str | None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        _, _, _, _, revision, name = unquote(urlsplit(self.path).path).split("/", 5)
        authorization = self.headers["Authorization"]
        server.requests.append(Request(self.command, name, authorization))
        if server.refusal:
            return self.answer(server.refusal)
        if server.gate and authorization != f"Bearer {server.gate}":
            return self.answer(403 if authorization else 401, {"X-Error-Code": "GatedRepo"})
        if revision not in ("main", server.commit):
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        headers, file = {"X-Repo-Commit": server.commit}, server.folder / name
        if not file.is_file():
            return self.answer(404, {} if server.plain_404 else headers | {"X-Error-Code": "EntryNotFound"})
        content = file.read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        if server.storage and name.endswith(LARGE):
            place = f"{server.storage.url}{self.path}?Signature={SIGNATURE}"
            linked = {"Location": place, "X-Linked-Etag": digest, "X-Linked-Size": str(len(content))}
            return self.answer(302, headers | linked)
        return self.answer(200, headers | {"ETag": digest}, content)

    do_HEAD = do_GET

    def answer(self, status, headers=None, content=b""):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)


class Server(ThreadingHTTPServer):
    """Every repository holds the files of `folder`."""

    refusal = gate = storage = None
    """A status for every request; the one token that may read; the server of the large files."""
    plain_404 = False
    commit = COMMIT

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.requests, self.url = folder, [], f"http://127.0.0.1:{self.server_port}"

    @property
    def weights_sent(self):
        return [file for method, file, _ in self.requests if method == "GET" and file.endswith(LARGE)]


@contextmanager
def serving(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def point_at(server, home, monkeypatch):
    """For this process, and for those that it starts. No token of this machine is found."""
    from huggingface_hub import constants

    from orchestrator.export import hub

    variables = {"HF_ENDPOINT": server.url, "HF_HOME": home, "HF_HUB_CACHE": home / "hub"}
    variables |= {"HF_TOKEN_PATH": home / "token", "HF_HUB_DISABLE_TELEMETRY": 1, "no_proxy": "127.0.0.1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hub, "_answers", {})
