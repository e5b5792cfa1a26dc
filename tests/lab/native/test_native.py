import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from orchestrator.runners.conformance import expected
from tests.lab.native import wire

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the server forks")]


@pytest.fixture(scope="module")
def address():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "native"
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.lab.native", path], cwd=Path(__file__).parents[3]
        )
        try:
            until(path.exists)
            yield str(path)
        finally:
            server.terminate()
            server.wait()


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Client:
    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(address)
        self.stream = self.socket.makefile("rb")
        self.pid = self.ask("hello", root="peer", paths={"/models": str(expected.MODELS)})["pid"]

    def ask(self, op, data=b"", **fields):
        wire.send(self.socket, {"op": op, **fields}, data)
        answer, self.data = wire.receive(self.stream)
        return answer

    def close(self):
        self.stream.close()
        self.socket.close()

    def generate(self, handle, prompt, stop_at=None, **settings):
        pieces, answer = [], self.ask("llm_generate", handle=handle, prompt=prompt, **settings)
        while "event" in answer:
            pieces.append(self.data)
            answer = self.ask("stop" if len(pieces) == stop_at else "continue")
        return pieces, json.loads(answer["stats"])


@pytest.fixture
def client(address):
    made = Client(address)
    yield made
    made.close()


@pytest.fixture
def tokenizer(tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text(expected.tokenizer_json(), encoding="utf-8")
    return str(path)


def tensor(array):
    return {"kind": "tensor", "dtype": array.dtype.name, "shape": array.shape, "nbytes": array.nbytes}


@pytest.mark.parametrize("mode", ["file", "mmap", "mlock"])
def test_a_module_computes_and_profiles(client, mode):
    x = np.float32(expected.X)
    assert client.ask("threads", count=3)["threads"] == 3
    handle = client.ask("load", path="/models/affine.pte", mode=mode, etdump=True)["handle"]
    meta = client.ask("method_meta", handle=handle, method="forward")
    assert (meta["inputs"][0]["shape"], meta["backends"]) == ([2, 4], ["XnnpackBackend"])
    answer = client.ask("execute", x.tobytes(), handle=handle, method="forward", inputs=[tensor(x)])
    assert [output["shape"] for output in answer["outputs"]] == [[2, 3], [2, 4]]
    assert (
        client.data
        == np.float32(x @ np.transpose(expected.WEIGHT) + expected.BIAS).tobytes() + x[:, ::-1].tobytes()
    )
    assert client.ask("etdump", handle=handle)["written"]
    assert b"Method::execute" in client.data
    assert client.ask("destroy", handle=handle)["ok"]


def test_errors_carry_their_code(client):
    assert client.ask("load", path="/models/absent.pte")["code"] == 0x22
    handle = client.ask("load", path="/models/affine.pte")["handle"]
    x = np.zeros((3, 4), "float32")
    assert (
        client.ask("execute", x.tobytes(), handle=handle, method="forward", inputs=[tensor(x)])["code"]
        == 0x10
    )
    assert client.ask("load_method", handle=handle, method="absent")["code"] == 0x12
    assert client.ask("execute", handle=handle, method="forward", ones=True)["ok"]


def test_an_llm_streams_raw_pieces_and_stops(client, tokenizer):
    handle = client.ask("llm_create", path="/models/letters.pte", tokenizer=tokenizer)["handle"]
    assert client.ask("llm_load", handle=handle)["ok"]
    pieces, stats = client.generate(handle, "hi!", seq_len=7)
    assert pieces == [b"\xc3", b"\xa9", b"a", b"b"]
    assert (stats["prompt_tokens"], stats["generated_tokens"]) == (3, 3)
    client.ask("llm_reset", handle=handle)
    assert client.generate(handle, "a", stop_at=3)[0] == [b"b", b"c", b"d"]


def test_an_llm_that_cannot_load_says_so(client, tokenizer, tmp_path):
    broken = tmp_path / "broken.pte"
    broken.write_bytes((expected.MODELS / "letters.pte").read_bytes().replace(b"aten::abs", b"aten::zzz"))
    handle = client.ask("llm_create", path=str(broken), tokenizer=tokenizer)["handle"]
    assert client.ask("llm_load", handle=handle)["code"] == 0x14


def test_an_abort_closes_only_its_own_connection(address, client):
    other = Client(address)
    os.kill(client.pid, signal.SIGABRT)
    with pytest.raises(EOFError):
        wire.receive(client.stream)
    assert "XnnpackBackend" in other.ask("backends")["backends"]
    other.close()
    until(lambda: not Path(f"/proc/{other.pid}").exists())
