import json

import pytest
from typer.testing import CliRunner

from orchestrator import cli, export


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """One cache and one exporter for a module's tests, so that torch is imported once."""
    with export.one_process():
        yield tmp_path_factory.mktemp("exports")


@pytest.fixture
def pocketbench(exports, monkeypatch, tmp_path):
    monkeypatch.setenv("POCKETBENCH_CACHE", str(exports))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)

    def invoke(*words, code=0):
        result = CliRunner().invoke(cli.build(), list(map(str, words)), catch_exceptions=False)
        assert code in (None, result.exit_code), result.output
        return result

    return invoke


@pytest.fixture
def document(pocketbench):
    return lambda *words, code=0: json.loads(pocketbench(*words, "--format", "json", code=code).stdout)
