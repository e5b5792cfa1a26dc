import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from benchmarks import cores as count
from orchestrator import cli
from orchestrator.platforms import cores
from orchestrator.platforms.cores import parts
from orchestrator.platforms.cores.snapshot import ATOMS, CPUS, MAX_SNAPSHOT_BYTES

A55, A520, A720, X4, NEW, NEWER = 0x41D05, 0x41D80, 0x41D81, 0x41D82, 0x41FF0, 0x41FF1


def chip(*clusters, offline=()):
    """Each cluster is (count, implementer and part, MHz, capacity), any but the first perhaps None."""
    files, first = {"/proc/cpuinfo": ""}, 0
    for size, part, mhz, capacity in clusters:
        for cpu in (n for n in range(first, first + size) if n not in offline):
            files["/proc/cpuinfo"] += f"processor\t: {cpu}\n"
            if part:
                files["/proc/cpuinfo"] += (
                    f"CPU implementer\t: {part >> 12:#x}\nCPU part\t: {part & 0xFFF:#x}\n\n"
                )
            own = {"cpufreq/cpuinfo_max_freq": mhz and mhz * 1000, "cpu_capacity": capacity}
            own["cpufreq/related_cpus"] = " ".join(map(str, range(first, first + size)))
            files |= {f"{CPUS}/cpu{cpu}/{name}": f"{value}\n" for name, value in own.items() if value}
        first += size
    files[f"{CPUS}/present"] = f"0-{first - 1}\n"
    files[f"{CPUS}/online"] = ",".join(str(n) for n in range(first) if n not in offline)
    return {"files": files, "props": {}}


def answer(snapshot):
    layout = cores.analyze(snapshot)
    return layout.performant_cores, layout.certain, layout.default_threads


def invoke(*arguments):
    return CliRunner().invoke(cli.build(), ["cores", *map(str, arguments)])


@pytest.fixture(scope="module")
def phones(shared_data):
    return [
        json.loads(path.read_text(encoding="utf-8")) for path in sorted(shared_data.glob("phones/*.json"))
    ]


def test_every_readable_phone_is_right_and_no_hidden_one_is_certain(shared_data, phones):
    assert count.main(shared_data / "phones") == 0
    for phone in (phone for phone in phones if count.category(phone) == count.READABLE):
        layout = cores.analyze({"files": phone["files"]})
        assert layout.certain
        assert [list(c.cpus) for c in layout.clusters] == [c["cpus"] for c in phone["expected"]["clusters"]]


def test_a_phone_with_more_than_one_defensible_answer_is_never_certain(phones):
    doubtful = [phone for phone in phones if phone["expected"].get("ambiguous")]
    assert doubtful
    assert [phone["expected"]["why"] for phone in doubtful if cores.analyze(phone).certain] == []


def test_real_phones_are_right_with_no_clocks_and_big_cores_of_unknown_design(phones, monkeypatch):
    monkeypatch.setattr(parts, "DESIGNS", {key: it for key, it in parts.DESIGNS.items() if it.efficiency})
    for phone in (phone for phone in phones if count.category(phone) == count.READABLE):
        files = {k: v for k, v in phone["files"].items() if "cpufreq" not in k and "capacity" not in k}
        layout = cores.analyze({"files": files})
        right = layout.performant_cores == phone["expected"]["performant_cores"]
        # With no clock domains either, nothing says which cluster an offline core belongs to.
        assert right or not all(cluster.online for cluster in layout.clusters), phone["expected"]["why"]


def test_with_any_kind_of_file_unreadable_a_certain_answer_is_still_right(phones):
    for phone in (phone for phone in phones if not phone["expected"].get("ambiguous")):
        for lost in ("cpuinfo_max_freq", "cpufreq", "topology", "/proc", "/sys", "/cpu/cpu", "line", "cpu/p"):
            layout = cores.analyze({"files": {k: v for k, v in phone["files"].items() if lost not in k}})
            right = layout.performant_cores == phone["expected"]["performant_cores"]
            assert right or not layout.certain, (phone["expected"]["why"], lost)


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        (chip((4, A520, 1950, 200), (3, A720, 2600, 800), (1, X4, 3100, 1024)), (4, True, 4)),
        (chip((4, A520, 1950, 200), (4, A720, 2600, 1024), offline=(5, 6, 7)), (4, True, 4)),
        (chip((4, A55, 1800, 200), (3, A720, 2600, 800), (1, X4, 3100, 1024), offline=(7,)), (4, False, 4)),
        (chip((4, A720, 2000, 450), (4, X4, 3250, 1024)), (8, True, 7)),
        (chip((6, 0x51001, 3530, 741), (2, 0x51001, 4320, 1024)), (8, True, 7)),
        (chip((4, A55, 1600, None), (4, A55, 2000, None)), (8, True, 7)),
        (chip((1, A55, 1600, None)), (1, True, 1)),
        (chip((4, NEW, 2000, 250), (4, NEWER, 3000, 1024)), (4, False, 4)),
        (chip((6, NEW, 3500, 760), (2, NEWER, 4400, 1024)), (8, False, 7)),
        (chip((4, A520, 2000, None), (4, NEW, 2000, None)), (4, False, 4)),
        (chip((2, NEW, 1900, 260), (6, A720, 3000, 1024)), (6, False, 6)),
        (chip((4, A720, 2400, None), (4, NEW, 3600, None)), (8, False, 7)),
        (chip((4, 0x46D03, 2000, None), (4, A55, 1800, None)), (4, False, 4)),
        (chip((4, None, 1800, 300), (4, None, 2800, 1024)), (4, False, 4)),
        (chip((4, A55, None, None), (3, NEW, None, None), (1, NEWER, None, None)), (4, False, 4)),
        (chip((4, A55, None, None), (2, NEW, None, None), (2, X4, None, None)), (4, False, 4)),
        (chip((4, A55, None, None), (3, NEW, None, None), (1, X4, None, None), offline=(7,)), (4, False, 4)),
        (chip((7, A55, None, None), (1, NEW, None, None)), (1, False, 1)),
        (chip((2, NEW, None, None), (5, NEWER, None, None), (1, X4, None, None)), (6, False, 6)),
        (chip((2, 0x51211, 1600, None), (2, 0x51205, 2150, None)), (2, False, 2)),
        ({"files": {}}, (1, False, 1)),
    ],
)
def test_rules(snapshot, expected):
    assert answer(snapshot) == expected


def test_cpuinfo_alone_is_enough_for_a_count_but_not_for_certainty():
    text = chip((4, A55, None, None), (4, A720, None, None))["files"]["/proc/cpuinfo"]
    assert answer({"files": {"/proc/cpuinfo": text}}) == (4, False, 4)


def test_hosts_count_cores_and_not_threads():
    hybrid = chip((4, None, 5000, None), (8, None, 3700, None))
    hybrid["files"][ATOMS] = "4-11\n"
    hybrid["files"] |= {f"{CPUS}/cpu{n}/topology/thread_siblings_list": f"{n & ~1}-{n | 1}" for n in range(4)}
    assert answer(hybrid)[:2] == (2, True)
    mac = {"hw.nperflevels": "2", "hw.perflevel0.physicalcpu": "8", "hw.perflevel1.physicalcpu": "4"}
    assert answer({"props": mac})[:2] == (8, True)
    assert answer({"props": {"hw.ncpu": "16"}})[:2] == (16, False)


NAMES = ["cpu_capacity", "cpufreq/cpuinfo_max_freq", "cpufreq/related_cpus", "regs/identification/midr_el1"]
NAMES += ["topology/core_siblings_list", "topology/thread_siblings_list"]
PATHS = ["/proc/cpuinfo", ATOMS, f"{CPUS}/present", f"{CPUS}/online"]
PATHS += [f"{CPUS}/cpu{cpu}/{name}" for cpu in (0, 1, 5, 9999) for name in NAMES]
WORDS = [
    "0",
    "1",
    "7",
    "-",
    ",",
    " ",
    "\n",
    "²",
    "0x410fd050",
    "processor: ",
    "CPU implementer: 0x41\nCPU part: ",
]


@given(st.dictionaries(st.sampled_from(PATHS), st.lists(st.sampled_from(WORDS), max_size=8).map("".join)))
def test_any_files_give_a_usable_answer(files):
    layout = cores.analyze({"files": files})
    assert 1 <= layout.default_threads <= layout.performant_cores <= max(layout.cores, 1)
    assert layout.default_threads < max(layout.cores, 2)


def test_the_command_prints_and_saves(tmp_path):
    (path := tmp_path / "in.json").write_text(json.dumps(chip((4, A55, 1800, 300), (2, NEW, 2800, 1024))))
    result = json.loads(invoke("--snapshot", path, "--format", "json").stdout)
    assert (result["performant_cores"], result["certain"], len(result["clusters"])) == (2, False, 2)
    assert [problem["id"] for problem in result["problems"]] == ["cores-guessed"]
    assert "Performant cores: 2 of 6 (a guess)" in invoke("--snapshot", path).stdout
    assert invoke("-d", "host", "--save", path).stdout == invoke("--snapshot", path).stdout


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b'{"files": {"a": 1}}',
        b"\xff\xfe\xfd",
        b"[" * 100_000,
        b" " * (MAX_SNAPSHOT_BYTES + 1),
        None,
    ],
    ids=["empty", "list", "number", "binary", "deep", "large", "missing"],
)
def test_a_bad_snapshot_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "s.json").write_bytes(content)
    result = invoke("--snapshot", tmp_path / "s.json", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["problems"][0]["id"]) == (2, "bad-snapshot")


@pytest.mark.lab
def test_a_phones_own_files_are_read_through_adb(lab, phones):
    pixel = next(phone for phone in phones if phone["expected"]["cores"] == 9)
    lab.add_phone(app=False, cpu=pixel)
    result = json.loads(invoke("--format", "json").stdout)
    assert (result["performant_cores"], result["certain"], result["default_threads"]) == (5, True, 5)
    assert result["clusters"] == cores.analyze(pixel).to_json()["clusters"]
