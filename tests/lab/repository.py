"""A Maven repository on loopback: the build's real jars, and a stand-in for each published ExecuTorch AAR."""

import hashlib
import io
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from orchestrator.base import installation
from orchestrator.platforms.android import project
from orchestrator.platforms.android.toolchain import maven, workshop
from tests.lab import npu, sdk, tools


@cache
def published():
    """The bytes of each file, by its path in the repository."""
    settings, version = project.settings(), installation.executorch_version()
    files = {name: tools.maven(name).read_bytes() for name in (*workshop.TOOLS, *settings.libraries)}
    for flavour in settings.flavours.values():
        files[f"{flavour.runtime}:{version}@aar"] = sdk.make_aar(
            io.BytesIO(), backends=flavour.backends, abis=flavour.abis
        ).getvalue()
    files |= {f"{npu.ARTIFACT}:{each}@aar": npu.libraries(each) for each in npu.VERSIONS}
    return {maven.relative_path(name): content for name, content in files.items()}


class Repository(ThreadingHTTPServer):
    """A test may change `files`, or put a function of the request's handler into `faults`, by path."""

    daemon_threads = True

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        # The product keeps a runtime under its address, so other stand-ins must have another address.
        contents = hashlib.sha256(b"".join(published().values())).hexdigest()[:12]
        self.url = f"http://127.0.0.1:{self.server_port}/lab-{contents}"
        self.restore()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def restore(self):
        self.files, self.faults, self.requests = dict(published()), {}, []

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        # A request that is meant for a proxy has the whole URL, and is served as that proxy would.
        server, path = self.server, self.path.partition("/lab-")[2].partition("/")[2]
        server.requests.append((path, dict(self.headers)))
        if path in server.faults:
            server.faults[path](self)
        elif path in server.files:
            self.send(server.files[path])
        elif (name := path.removesuffix(".sha1")) in server.files:
            self.send(hashlib.sha1(server.files[name]).hexdigest().encode())
        else:
            self.send_error(404)

    def send(self, content, length=None):
        self.send_response(200)
        self.send_header("Content-Length", str(length or len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
