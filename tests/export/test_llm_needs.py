import json
from types import SimpleNamespace

import pytest

from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import UsageError
from orchestrator.export import llama, llm_needs, schemes
from orchestrator.export.model import Planned
from orchestrator.measure import device_memory
from tests.export.test_llama import GEMMA_4B

GB = 10**9


@pytest.fixture
def gemma(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(GEMMA_4B), encoding="utf-8")
    return llama.architecture(tmp_path)


def machine(monkeypatch, total, available, disk):
    memory = SimpleNamespace(total=total * GB, available=available * GB)
    monkeypatch.setattr(llm_needs.psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(llm_needs.psutil, "swap_memory", lambda: SimpleNamespace(total=0))
    monkeypatch.setattr(llm_needs.shutil, "disk_usage", lambda _: SimpleNamespace(free=disk * GB))


@pytest.mark.parametrize("quant", ["int8", *schemes.FOUR_BITS])
def test_a_quantized_4b_model_is_let_onto_a_16_gb_laptop(gemma, quant, monkeypatch, tmp_path):
    machine(monkeypatch, 16, 11, 20)
    assert llm_needs.check_host("gemma", llm_needs.estimate(gemma, quant, 1024, tmp_path)) == ()


def test_a_busy_machine_gets_a_warning_and_a_small_one_a_refusal(gemma, monkeypatch):
    machine(monkeypatch, 16, 4, 100)
    (problem,) = llm_needs.check_host("gemma", llm_needs.estimate(gemma, "8da4w", 1024))
    assert (problem.id, problem.severity) == ("export-memory-low", "warning")
    with pytest.raises(UsageError, match=r"of memory, and this machine has 16\.0 GB"):
        llm_needs.check_host("gemma", llm_needs.estimate(gemma, "none", 1024))


def test_the_download_counts_towards_the_disk(gemma, monkeypatch, tmp_path):
    machine(monkeypatch, 16, 12, 7)
    assert llm_needs.check_host("gemma", llm_needs.estimate(gemma, "8da4w", 1024)) == ()
    with pytest.raises(UsageError, match=r"on the disk of .*hub, which has 7\.0 GB free"):
        llm_needs.check_host("gemma", llm_needs.estimate(gemma, "8da4w", 1024, tmp_path / "hub"))


class Recorder:
    def __init__(self, free=None):
        self.problems, self.info = [], SimpleNamespace(name="Pixel")
        self.report, self.conditions = self.problems.append, lambda: Conditions(available_memory_bytes=free)


@pytest.mark.parametrize(
    ("context", "free", "warned"), [(1024, 4 * GB, False), (8192, 4 * GB, True), (8192, None, False)]
)
def test_a_phone_with_too_little_memory_for_the_model_and_its_cache_is_named(gemma, context, free, warned):
    needed, case = llm_needs.estimate(gemma, "8da4w", context).device_memory, Recorder()
    planned = Planned(
        name="gemma", backend="xnnpack", quantization="8da4w", action="export", llm=True, memory_bytes=needed
    )
    device_memory.warn([SimpleNamespace(pending=[case], devices=[Recorder(free)])], {case: planned})
    assert ["Pixel has 4.0 GB free" in problem.message for problem in case.problems] == [True] * warned
