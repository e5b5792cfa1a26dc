"""--device-label: a series that outlives a device's id."""

import platform

import pytest

from orchestrator import history, platforms
from orchestrator.base.errors import UsageError
from orchestrator.measure import planning
from orchestrator.options import suite, validation
from orchestrator.results import run_folder
from orchestrator.runners.conformance import expected
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.platforms.test_selection import Listed

MODEL = expected.MODELS / "affine.pte"


@pytest.fixture
def series_devices(monkeypatch, tmp_path):
    """Plan a suite for the host, two phones of one model, and a third."""
    phones = [{"id": "a", "name": "Pixel"}, {"id": "b", "name": "Pixel"}, {"id": "c", "name": "Galaxy"}]
    kinds = [Listed("android", phones), Listed("ios"), Listed("host", [{"id": "host"}])]
    monkeypatch.setattr(platforms, "load", {kind.name: kind for kind in kinds}.get)

    def plan(defaults, *benchmarks, **flags):
        tables = "".join(f"[[benchmark]]\nmodel = 'mv2'\n{keys}\n" for keys in benchmarks or [""])
        (tmp_path / "s.toml").write_text(f"[defaults]\nrunner = 'binary'\n{defaults}\n{tables}", "utf-8")
        loaded = suite.load(tmp_path / "s.toml", flags)
        return [case.record.device for case in planning.plan(loaded.requests, loaded.whole).cases]

    return plan


@pytest.mark.parametrize(
    "keys",
    [
        "device = ['a', 'b']\ndevice_label = 'ci'",
        "device = ['a', 'host']\ndevice_label = 'ci'",
        "device = 'all'\ndevice_label = 'ci'\nshard = true",
    ],
)
def test_one_label_for_two_devices_is_refused(series_devices, keys):
    with pytest.raises(UsageError, match=r"The label 'ci' would name [ab] and"):
        series_devices(keys)


def test_a_label_that_is_another_device_s_id_is_refused(series_devices):
    with pytest.raises(UsageError, match="The label 'b' would name a and b"):
        series_devices("", "device = 'a'\ndevice_label = 'b'", "device = 'b'")


def test_sharded_phones_of_one_model_share_a_label(series_devices):
    assert series_devices("device = ['a', 'b']\ndevice_label = 'ci'\nshard = true") == ["ci"]


def test_a_label_stays_with_the_device_that_it_was_given_for(series_devices):
    labelled = "device = 'a'\ndevice_label = 'ci'"
    assert series_devices(labelled, "", "device = 'c'") == ["ci", "c"]
    assert series_devices(labelled, device=["host"]) == ["host"]
    assert series_devices(labelled, device=["a"]) == ["ci"]
    assert series_devices("device_label = 'ci'", device=["host"]) == ["ci"]


def test_a_night_without_the_device_fails_in_the_label_s_series(series_devices):
    assert series_devices("device = 'gone'\ndevice_label = 'ci'") == ["ci"]


@pytest.mark.parametrize("label", [" ", "a\nb", "x" * 101])
def test_a_label_is_a_short_line(label):
    with pytest.raises(UsageError, match="--device-label cannot be"):
        validation.single({"device_label": label})


@pytest.mark.slow
def test_two_hosts_feed_one_series_and_keep_their_ids(monkeypatch):
    for name in ("runner-1", "runner-2"):
        monkeypatch.setattr(platform, "node", lambda name=name: name)
        assert pocketbench("run", MODEL, "-d", "host", "--device-label", "ci", *ONE_SHORT_ROUND).code == 0
    rows = history.read(device=["ci"], metric=["model_size"]).rows
    assert {row.series for row in rows} == {"affine|xnnpack||ci|app|model_size(mb)"}
    assert sorted(row.provenance["serial"] for row in rows) == ["runner-1", "runner-2"]
    compared = pocketbench("compare", *run_folder.newest_first())
    assert "(runner-2 and runner-1)" in compared.problems["settings-differ"]["message"]
