"""Model files written by hand, so that the quick tests need no torch."""

import json
import struct
from importlib import metadata

from orchestrator.export import llama, tiny_llama


class Field:
    def __init__(self, layout, *values):
        self.data = struct.pack("<" + layout, *values)


def vector(layout, *values):
    return struct.pack(f"<I{len(values)}{layout}", len(values), *values)


def flatbuffer(root, header):
    """A dict is a table by field number, a list a vector of tables, bytes a `vector`, a `Field` a scalar."""
    out = bytearray(4) + header

    def link(at, value):
        target = place(value)
        out[at : at + 4] = struct.pack("<I", target - at)

    def place(value):
        start = len(out)
        if isinstance(value, str | bytes):
            out.extend(vector("B", *value.encode()) if isinstance(value, str) else value)
        elif isinstance(value, list):
            out.extend(vector("I", *[0] * len(value)))
            for index, item in enumerate(value):
                link(start + 4 + 4 * index, item)
        else:
            slots = [4 + 8 * field if field in value else 0 for field in range(max(value, default=0) + 1)]
            out.extend(struct.pack(f"<HH{len(slots)}H", 4 + 2 * len(slots), 4 + 8 * len(slots), *slots))
            vtable, start = start, len(out)
            out.extend(struct.pack("<i", start - vtable) + bytes(8 * len(slots)))
            for field, item in value.items():
                if isinstance(item, Field):
                    out[start + slots[field] : start + slots[field] + len(item.data)] = item.data
                else:
                    link(start + slots[field], item)
        return start

    link(0, root)
    return bytes(out)


def tensor(*shape, order=None):
    order = range(len(shape)) if order is None else order
    return {0: Field("B", 5), 1: {0: Field("b", 6), 2: vector("i", *shape), 3: vector("B", *order)}}


def constant(name, value):
    kind, content = (6, value) if isinstance(value, str) else (2, Field("q", value))
    return {0: name, 2: [{0: Field("B", kind), 1: {0: content}}], 4: vector("i", 0)}


def program(*, method="forward", value=None, delegate=None, constants=None):
    """One method from a float tensor to another, with a segment of 64 bytes that ends the file."""
    plan = {
        0: method,
        2: [value or tensor(1, 4), tensor(1, 512)],
        3: vector("i", 0),
        4: vector("i", 1),
        6: [{0: "aten::mul", 1: "out"}],
        7: [{0: delegate, 1: {0: Field("b", 1)}}] if delegate else [],
    }
    return file([plan], constants)


def file(plans, constants=None):
    plans = [*plans, *(constant(name, value) for name, value in (constants or {}).items())]
    root = {1: plans, 4: [{1: Field("Q", 64)}]}
    size = len(flatbuffer(root, bytes(28)))
    return flatbuffer(root, b"ET12eh00" + struct.pack("<IQQ", 24, size, size)) + bytes(64)


CONFIG = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": tiny_llama.VOCAB_SIZE,
    "max_position_embeddings": 256,
}


def safetensors(path, arrays):
    header, at = {}, 0
    for name, array in arrays.items():
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [at, at + array.nbytes]}
        at += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(a.tobytes() for a in arrays.values()))


def checkpoint(folder, change=None, **config):
    """A Llama in two shards. `change` may edit the weights before they are written."""
    import numpy as np

    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | config), encoding="utf-8")
    (folder / "tokenizer.json").write_text(json.dumps(tiny_llama.tokenizer()), encoding="utf-8")
    random = np.random.default_rng(0)
    weights = {
        name: (random.normal(size=shape) / (shape[1] ** 0.5 if shape[1:] else 1)).astype("float32")
        for name, shape in llama.architecture(folder).shapes().items()
    }
    if change:
        change(weights)
    shards = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(weights)}
    for shard in set(shards.values()):
        safetensors(folder / shard, {name: weights[name] for name in weights if shards[name] == shard})
    (folder / llama.INDEX).write_text(json.dumps({"weight_map": shards}), encoding="utf-8")
    return folder


def other_pin(folder):
    """A folder that, first on PYTHONPATH, pins another ExecuTorch than the one that is installed."""
    text = metadata.distribution("pocketbench").read_text("METADATA")
    (record := folder / "pocketbench-0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text(text.replace("executorch==", "executorch==1"), encoding="utf-8")
    return folder
