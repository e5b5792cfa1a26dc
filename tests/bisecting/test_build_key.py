from pathlib import Path
from types import SimpleNamespace

from orchestrator.base.progress import Progress
from orchestrator.commands.bisect.builds import Builder
from orchestrator.export import recipes
from orchestrator.options import Options


def test_a_commit_is_exported_again_by_a_new_exporter_or_for_new_calibration_data(tmp_path, monkeypatch):
    (data := tmp_path / "inputs.npy").write_bytes(b"old")
    repository = SimpleNamespace(worktree=SimpleNamespace(folder=Path("worktree")))
    builder = Builder(repository, Options(model="net.py:build", calibration=data), None, Progress())
    keys = [builder._key("abc"), builder._key("abc")]
    monkeypatch.setattr(recipes, "VERSION", recipes.VERSION + 1)
    keys.append(builder._key("abc"))
    data.write_bytes(b"newer")
    keys.append(builder._key("abc"))
    assert (keys[0], len(set(keys))) == (keys[1], 3)
