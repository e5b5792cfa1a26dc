import json
import os
import shutil
import zipfile

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.base.revision import Revision
from orchestrator.commands.farm import manifest, service
from orchestrator.platforms.android.apk import APPLICATION_ID, STAMP, AppId
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord
from orchestrator.results.rows import case_key


class Terminal:
    """Calls the command line in this process."""

    def __init__(self):
        self.app = cli.build()

    def __call__(self, *arguments, **settings):
        return CliRunner().invoke(self.app, list(map(str, arguments)), catch_exceptions=False, **settings)

    def json(self, *arguments):
        """The exit code and the printed object."""
        done = self(*arguments, "--format", "json")
        return done.exit_code, json.loads(done.stdout)


@pytest.fixture(scope="session")
def pocketbench():
    return Terminal()


def canned(job, **options):
    """A host that returns six rounds without running anything."""
    model = job.record["device"]["name"]
    time = "2026-03-01T02:17:00Z"
    case = CaseRecord(
        key=case_key("net", "xnnpack", "none", model, "app"),
        model="net",
        device=model,
        state="measured",
        options=options,
        rounds=[RoundRecord(time=time, turn=n, samples={"inference_latency(ms)": [5.0]}) for n in range(6)],
    )
    folder = job.logs / manifest.RESULTS_FOLDER
    with zipfile.ZipFile(job.tests) as package:
        package.extract(manifest.NAME, folder)
    run = RunRecord(run_id="../elsewhere", time=time, finished=True, cases=[case])
    (folder / "result.json").write_text(run.model_dump_json(), "utf-8")


@pytest.fixture
def farm(tmp_path, monkeypatch):
    pytest.importorskip("boto3")
    from tests.farm.stand_in import Farm

    monkeypatch.setattr(service, "FIRST_PAUSE_S", 0.002)
    monkeypatch.setattr(service, "LONGEST_PAUSE_S", 0.2)
    with Farm(tmp_path / "farm", canned) as running:
        for name in [name for name in os.environ if name.startswith(("AWS_", "POCKETBENCH_FARM"))]:
            monkeypatch.delenv(name)
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running
    shutil.rmtree(running.folder)
    assert running.violations == []


@pytest.fixture
def ready(tmp_path):
    """The least that the stand-in accepts as a package, for tests of what comes after packaging."""
    folder = tmp_path / "ready"
    folder.mkdir()
    about = manifest.Manifest(
        platform="android",
        timeout_minutes=20,
        cases=1,
        revision=Revision("abc123", "main", time="2026-02-28T09:00:00Z", uncommitted=True),
    )
    (folder / manifest.NAME).write_text(about.model_dump_json(), "utf-8")
    (folder / "testspec.yml").write_text("version: 0.1", "utf-8")
    (folder / "app.apk").write_bytes(b"apk")
    with zipfile.ZipFile(folder / "tests.zip", "w") as package:
        package.write(folder / manifest.NAME, manifest.NAME)
        package.mkdir("tests")
        package.writestr("tests/test_a.py", "")
        package.writestr("requirements.txt", "pytest==2.9.0")
    return folder


@pytest.fixture(scope="session")
def apk(tmp_path_factory):
    """Enough of an APK to be packaged."""
    app = AppId(
        application_id=APPLICATION_ID, build_id="b1", backends=frozenset({"xnnpack"}), abis=(), provenance={}
    )
    path = tmp_path_factory.mktemp("apk") / "app.apk"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(STAMP, app.stamp())
        archive.writestr("lib/arm64-v8a/libexecutorch.so", "")
    return path
