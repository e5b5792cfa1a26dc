"""One connection to the native layer. Each `op_` method answers the request of that name."""

import itertools
import json
import math
import os
import socket
import struct
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import torch

from orchestrator.base.errors import UsageError
from orchestrator.export import joined_weights, pte
from orchestrator.platforms.host import memory
from orchestrator.platforms.host.worker import runtime
from tests.lab.native import wire

SCALARS = {"bool": bool, "int": int, "double": float, "string": str}


@dataclass
class Module:
    path: str
    program: runtime.Program
    methods: dict = field(default_factory=dict)

    def method(self, name):
        if name not in self.methods:
            self.methods[name] = self.program.native.load_method(name)
        return self.methods[name]


class Session:
    def __init__(self, connection):
        self.connection = connection
        self.stream = connection.makefile("rb")
        self.log = runtime.Log()
        self.meter = memory.Meter()
        self.root, self.prefixes = "", {}
        self.objects, self.handles = {}, itertools.count(1)
        self.request_bytes = self.answer_bytes = b""

    def serve(self):
        while True:
            try:
                request, self.request_bytes = wire.receive(self.stream)
            except EOFError:
                return
            self.answer_bytes, logged = b"", self.log.size()
            try:
                with runtime.failures():
                    answer = {"ok": True} | (getattr(self, "op_" + request.pop("op"))(**request) or {})
            except runtime.RuntimeFailure as error:
                # The LLM runner's binding drops the code. What it refuses is nearly always an argument.
                code = runtime.INVALID_ARGUMENT if error.code is None else error.code
                answer = {"ok": False, "code": code, "message": f"{error}\n{self.log.since(logged)}".strip()}
            except (AttributeError, KeyError, TypeError) as error:
                answer = {"ok": False, "code": runtime.INTERNAL, "message": f"bad request: {error!r}"}
            wire.send(self.connection, answer, self.answer_bytes)

    def resolve(self, path):
        for prefix, replacement in self.prefixes.items():
            if Path(path).is_relative_to(prefix):
                return str(replacement / Path(path).relative_to(prefix))
        return self.root + path

    def files(self, mode, *paths):
        resolved = [self.resolve(path) for path in paths]
        runtime.prepare_mode(mode, resolved)
        return resolved

    def as_one(self, data_files):
        """A phone's runtime merges several .ptd files, as the binding that stands in for it cannot."""
        if len(data_files) < 2:
            return data_files
        self.joined = tempfile.NamedTemporaryFile(suffix=".ptd")  # noqa: SIM115  It lasts as the session does.
        joined_weights.write([Path(file) for file in data_files], Path(self.joined.name))
        return [self.joined.name]

    def keep(self, thing):
        handle = next(self.handles)
        self.objects[handle] = thing
        return handle

    def op_hello(self, root="", paths=None):
        if root == "peer":
            credentials = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            root = f"/proc/{struct.unpack('3i', credentials)[0]}/root"
        self.root, self.prefixes = root.rstrip("/"), paths or {}
        return {"version": runtime.VERSION, "pid": os.getpid()}

    def op_backends(self):
        return {"backends": runtime.backends()}

    def op_operators(self):
        return {"operators": runtime.operators()}

    def op_threads(self, count=0):
        return {"threads": runtime.set_threads(count)}

    def op_memory(self):
        return {"resident_bytes": max(0, self.meter.resident()), "peak_bytes": self.meter.peak()}

    def op_load(self, path, mode="file", data_files=(), etdump=False):
        path, *data_files = self.files(mode, path, *data_files)
        program = runtime.Program(path, self.as_one(data_files), mode, etdump=etdump)
        return {"handle": self.keep(Module(path, program)), "methods": program.method_names()}

    def op_load_method(self, handle, method):
        self.objects[handle].method(method)

    def op_method_meta(self, handle, method):
        module = self.objects[handle]
        inputs, outputs = signature(module, method)
        return {"inputs": inputs, "outputs": outputs, "backends": delegates(module.path, method)}

    def op_execute(self, handle, method, inputs=(), ones=False):
        module = self.objects[handle]
        loaded = module.method(method)
        values = filled(signature(module, method)[0]) if ones else decode(inputs, self.request_bytes)
        outputs = loaded.call(values, False)
        self.answer_bytes = b"".join(runtime.raw_bytes(v) for v in outputs if runtime.is_tensor(v))
        return {"outputs": [describe(value) for value in outputs]}

    def op_etdump(self, handle):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "etdump"
            if self.objects[handle].program.write_etdump(path):
                self.answer_bytes = path.read_bytes()
        return {"written": bool(self.answer_bytes)}

    def op_destroy(self, handle):
        thing = self.objects.pop(handle)
        if isinstance(thing, Module):
            thing.methods.clear()  # Before the program, whose bytes they borrow.

    def op_llm_create(self, path, tokenizer, data_files=()):
        path, tokenizer, *data_files = self.files("mmap", path, tokenizer, *data_files)
        data_files = self.as_one(data_files)
        return {"handle": self.keep(runtime.Llm(path, tokenizer, data_files))}

    def op_llm_load(self, handle):
        self.objects[handle].load(self.log)()

    def op_llm_reset(self, handle):
        self.objects[handle].native.reset()

    def op_llm_generate(self, handle, prompt, **settings):
        runner, stats = self.objects[handle].native, []

        def on_piece(piece):
            wire.send(self.connection, {"event": "token"}, runtime.piece_bytes(piece))
            if wire.receive(self.stream)[0]["op"] == "stop":
                runner.stop()

        with runtime.partial_characters():
            runner.generate(
                prompt, runtime.config(**settings), on_piece, lambda s: stats.append(s.to_json_string())
            )
        return {"stats": stats[0]}


def signature(module, method):
    meta = module.program.native.method_meta(method)
    return (
        [tensor_meta(meta.input_tensor_meta, index) for index in range(meta.num_inputs())],
        [tensor_meta(meta.output_tensor_meta, index) for index in range(meta.num_outputs())],
    )


def tensor_meta(read, index):
    try:
        info = read(index)
    except IndexError:
        return {"kind": "other"}
    dtype = pte.DTYPES[info.dtype()]
    return {"kind": "tensor", "dtype": dtype, "shape": list(info.sizes()), "nbytes": info.nbytes()}


def delegates(path, method):
    """The binding does not list them."""
    try:
        described = pte.read(Path(path)).methods.get(method)
    except UsageError:  # Our reader is stricter than the runtime, which has opened the file.
        return []
    return sorted(set(described.delegates)) if described else []


def filled(metas):
    return [
        torch.ones(meta["shape"], dtype=getattr(torch, meta["dtype"])) if meta["kind"] == "tensor" else 1
        for meta in metas
    ]


def decode(values, data):
    decoded, start = [], 0
    for value in values:
        if value["kind"] == "tensor":
            end = start + value["nbytes"]
            decoded.append(runtime.tensor(data[start:end], value["dtype"], value["shape"]))
            start = end
        else:
            decoded.append(None if value["kind"] == "none" else SCALARS[value["kind"]](value["value"]))
    return decoded


def describe(value):
    if value is None:
        return {"kind": "none"}
    if runtime.is_tensor(value):
        dtype = runtime.dtype_name(value)
        return {"kind": "tensor", "dtype": dtype, "shape": list(value.shape), "nbytes": value.nbytes}
    kind = next(name for name, type_ in SCALARS.items() if isinstance(value, type_))
    finite = kind != "double" or math.isfinite(value)
    return {"kind": kind, "value": value if finite else json.dumps(value)}
