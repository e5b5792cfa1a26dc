"""The real boto3, the real package and spec, and a virtual phone."""

import filecmp
import os
import shutil
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from orchestrator import history
from orchestrator.base import digests, storage
from orchestrator.base.progress import Progress
from orchestrator.commands import run as run_command
from orchestrator.commands import wheel
from orchestrator.results import run_folder
from orchestrator.results.rows import timestamp
from tests import models
from tests.farm import host

pytestmark = pytest.mark.lab
TARGET = ("--project", "bench", "--phone", "Google Pixel 8")
NET = "import torch\ndef build():\n    return torch.nn.Linear(4, 2), (torch.ones(1, 4),)\n"


def test_a_job_installs_this_tool_without_torch_and_gives_a_rack_s_series(pocketbench, farm, lab, tmp_path):
    phone = lab.add_phone(model="Pixel 8", hardware_serial="FARM1")
    lab.cache_app()
    host.wheelhouse()
    farm.host = lambda job: host.execute(job, phone.serial)
    llm = models.llm("counting")
    farm.stored("/big.pte").parent.mkdir()
    shutil.copy(models.pte("linear"), farm.stored("/big.pte"))
    url = f"{farm.signed('/big.pte')}#sha256={digests.digest(models.pte('linear'))}"
    (tmp_path / "net.py").write_text(NET, "utf-8")
    (tmp_path / "suite.toml").write_text(
        f"""
        [defaults]
        device = "all"
        rounds = 2
        iter = 2
        warmup = 1
        [[benchmark]]
        model = "net.py:build"
        check_outputs = true
        output = "*"
        baseline = '{models.pte("add")}'
        [[benchmark]]
        model = "{url}"
        [[benchmark]]
        model = '{llm.pte}'
        name = "it's $(an) LLM"
        tokenizer = '{llm.tokenizer}'
        prompt = "abc"
        max_new_tokens = 4
        """,
        "utf-8",
    )
    suite = ("--suite", tmp_path / "suite.toml")

    code, printed = pocketbench.json("farm", "run", *suite, *TARGET, "--commit", "c0ffee")

    [[job]] = farm.jobs.values()
    assert (code, job.record["result"]) == (0, "PASSED"), (printed["problems"], job.console)
    installed = {path.name for path in job.folder.glob("test package/venv/lib/*/site-packages/*")}
    assert "orchestrator" in installed and not installed & {"torch", "executorch", "boto3"}
    rows = history.read().rows
    assert {(row.commit, row.provenance["serial"]) for row in rows} == {("c0ffee", "FARM1")}
    assert {"tokens/s", "output_error(ratio)", "speed_vs_baseline(ratio)"} <= {row.metric for row in rows}
    [folder] = run_folder.newest_first()
    assert list(folder.rglob("output0.npy")) and (folder / "farm.log").is_file()
    kept = [path.read_bytes() for path in storage.home().rglob("*") if path.is_file()]
    assert not [text for text in (*kept, job.console.encode()) if b"X-Amz-Signature" in text]
    # Installed from a wheel, the tool can package itself again.
    again = "import pathlib, orchestrator.commands.wheel as w; w.write(pathlib.Path('again'))"
    subprocess.run(["venv/bin/python", "-c", again], cwd=(package := job.folder / "test package"), check=True)
    assert filecmp.cmp(package / "tool" / wheel.file_name(), package / "again" / wheel.file_name())
    _, rack = pocketbench.json("run", *suite, "--shard")
    assert {row.series for row in rows} == {row["series"] for row in rack["rows"]}


@pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="`make soak` runs it")
def test_twenty_nights_on_rotating_phones_give_one_series_and_a_regression_on_night_14(
    pocketbench, farm, lab, tmp_path
):
    """Each night is a `farm run`. Its job runs in this process, which spares twenty installations."""
    phones = [lab.add_phone(model="Pixel 8", hardware_serial=f"FARM{n}") for n in range(3)]
    nights = [timestamp(datetime.now(UTC) - timedelta(days=19 - n)) for n in range(20)]

    def tonight(job):
        night = len(farm.runs)
        phone, folder = phones[night % 3], job.logs / "pocketbench"
        phone.set(call_ms=80 if night >= 14 else 40)
        shutil.unpack_archive(job.tests, job.folder, "zip")
        flags = {"device": phone.serial, "shard": True, "no_history": True, "run_dir": folder}
        run = run_command.run(*run_command.requested(flags, job.folder / "suite.toml"), Progress())
        run.time = nights[night - 1]
        run_folder.Folder(run, folder).save()

    farm.host = tonight
    counts = ("--rounds", "1", "--iter", "3", "--warmup", "0")
    assert pocketbench("farm", "package", models.pte("add"), *counts, "-o", tmp_path / "p").exit_code == 0
    for _ in nights:
        assert pocketbench("farm", "run", "--package", tmp_path / "p", *TARGET).exit_code == 0

    rows = history.read().rows
    assert Counter(row.series for row in rows) == {
        f"add|portable||Pixel 8|app|{row.metric}": 20 for row in rows
    }
    assert {row.provenance["serial"] for row in rows} == {"FARM0", "FARM1", "FARM2"}
    code, printed = pocketbench.json("check", "--metric", "inference_latency(ms)")
    assert (code, [(c["verdict"], c["time"]) for c in printed["changes"]]) == (
        3,
        [("regression", nights[13])],
    )
