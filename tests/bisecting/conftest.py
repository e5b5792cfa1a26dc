import os
import subprocess

import pytest

# A stand-in for another tool's benchmark. Its "model" is a text that holds the microseconds to report.
BENCH = """#!/bin/sh
read -r us <"$1"
[ "$us" = crash ] && exit 9
echo "Inference timings in us: Init: 5685, First inference: 18535, Inference (avg): $((us * {factor}))"
"""


class Repo:
    """A git repository that is the working folder."""

    def __init__(self, path):
        self.path, self.hashes = path, []
        path.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self, files=None):
        for name, content in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else str(content).encode())
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"Change {len(self.hashes)}")
        self.hashes.append(self.git("rev-parse", "HEAD"))
        return self.hashes[-1]

    @property
    def ends(self):
        return "--good", self.hashes[0], "--bad", self.hashes[-1]

    def state(self):
        """Every file of the checkout and of .git, with its bytes."""
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    if os.name == "nt":
        pytest.skip("the builds are shell commands")
    settings = tmp_path / "gitconfig"
    settings.write_text('[user]\nname = A\nemail = a@example.org\n[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    made = Repo(tmp_path / "my 'repo'")
    monkeypatch.chdir(made.path)
    return made


@pytest.fixture
def bench(tmp_path):
    """Makes the flags that run a model with the stand-in, on the host."""
    if os.name == "nt":
        pytest.skip("the program is a shell script")

    def make(*factors):
        flags = ["-d", "host", "--runner", "binary", "--args", "{model}", "--rounds", 6]
        for number, factor in enumerate(factors or [1]):
            path = tmp_path / f"bench{number}"
            path.write_text(BENCH.format(factor=factor) + f"# {number}\n")
            path.chmod(0o755)
            flags += ["--binary", path]
        return flags

    return make
