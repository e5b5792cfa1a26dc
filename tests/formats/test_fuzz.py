"""Damaged files give results or a clear refusal. POCKETBENCH_FUZZ=N tries N of each in place of a few."""

import io
import json
import os
import random
import re
import zipfile

import pytest

from orchestrator.formats import files, writers
from orchestrator.report import markdown
from tests.formats import logs
from tests.formats import samples as s

TRIES = int(os.environ.get("POCKETBENCH_FUZZ", "40"))
TOKEN = re.compile(rb'"[^"\n]*"|-?[0-9][0-9.e+]*|[A-Za-z_]+|\[[^\[\]]*\]|\{[^{}]*\}')
ODD = [
    b"", b"0", b"-1", b"1e308", b"-1e308", b"1e999", b"5e-324", b"9" * 400, b"9" * 5000, b"NaN",
    b"null", b"true", b"[]", b"{}", b"[[]]", b"[1e308,1e308]", b'{"a":NaN}', b'""', b'"\\ud800"',
    b'"\\u0000"', b'"a|b"', b'"0001-01-01T00:00+10"',
    b'"', b",", b"\n", b"\r", b"\xff", b"\0", b"(ms)", "\u00b2".encode(), "\u0663".encode(), b"[" * 2000,
]  # fmt: skip


def seeds():
    found = {name: s.encoded(data) for name, data in (logs.EVERY | s.EVERY).items()}
    found["sheet"] = (
        b"| date | model | load_ms | fps | batch |\n|-|-|-|-|-|\n| 2026-03-14 | m | 5 | 9 | 1 |\n"
    )
    ours = s.read(s.EVERY["v3"])
    found |= {f"our {name}": writers.write(ours, name).encode() for name in ("csv", "v3")}
    found["our json"] = s.encoded(ours.to_json())
    found["llama csv"] = "\n".join(
        ",".join(map(str, r)) for r in (s.LLAMA_BENCH, s.LLAMA_BENCH.values())
    ).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in ("csv", "result"):
            archive.writestr(zipfile.ZipInfo(f"{name}/{name}.json"), found[name], zipfile.ZIP_DEFLATED)
    return found | {"zip": packed.getvalue()}


def damage(data, chance):
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        start, end = sorted(chance.randrange(len(data) + 1) for _ in range(2))
        tokens = list(TOKEN.finditer(data))
        how = chance.random()
        if how < 0.7 and tokens and not data.startswith(b"PK"):
            token = chance.choice(tokens)
            data = (
                data[: token.start()] + chance.choice([*ODD, chance.choice(tokens)[0]]) + data[token.end() :]
            )
        elif how < 0.85:
            data = data[:start] + chance.randbytes(1) + data[start + 1 :]
        else:
            data = chance.choice((data[:start], data[:start] + data[end:], data[:end] + data[start:]))
    return data


@pytest.mark.parametrize("name", seeds())
def test_damage_never_crashes_a_reader_or_a_writer(tmp_path, name):
    chance, seed, path = random.Random(name), seeds()[name], tmp_path / "damaged"
    for _ in range(TRIES):
        path.write_bytes(damage(seed, chance))
        results = files.read([path])
        assert results.rows or results.problems
        json.dumps(results.to_json(), allow_nan=False)
        markdown.results(results)
        for format in ("csv", "v3", "gha-smaller", "gha-bigger", "bencher"):
            writers.write(results, format)
