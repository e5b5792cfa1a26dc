import base64
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestrator.base import downloads
from orchestrator.base.progress import Progress


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:secret@host:8080/a/b.pte?token=secret#sha256=ab", "https://host:8080/a/b.pte#sha256=ab"),
        ("https://me:sec/ret@host/a.pte", "https://host/a.pte"),
        ("https://me:s?ec#ret@host/a.pte?secret", "https://host/a.pte"),
        ("https://me:sec@ret@[::1]:80/a.pte", "https://[::1]:80/a.pte"),
        ("HTTP://host/models/@scope/a.pte", "http://host/models/@scope/a.pte"),
        ("https://example.com [the link] sum it up", "https://example.com [the link] sum it up"),
        ("a.pte?x", "a.pte?x"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert downloads.public(url) == shown


def test_a_password_in_a_url_is_sent_as_basic_authentication(monkeypatch):
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.headers["Host"], self.headers["Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"model")

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        url = f"http://me:p%40ss@{host}/m.pte#sha256={hashlib.sha256(b'model').hexdigest()}"
        assert downloads.local_path(url, Progress()).read_bytes() == b"model"
    assert seen == [(host, "Basic " + base64.b64encode(b"me:p@ss").decode())]
