"""Call the command line in this process, and read its JSON."""

import json
from dataclasses import dataclass

from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.results import run_folder

ONE_SHORT_ROUND = ("--rounds", 1, "--iter", 2, "--warmup", 0)


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def rows(self):
        """By metric, for a run of one case."""
        return {row["metric"]: row for row in self.json["rows"]}

    @property
    def problems(self):
        return {problem["id"]: problem for problem in self.json["problems"]}

    @property
    def errors(self):
        return [name for name, problem in self.problems.items() if problem["severity"] == "error"]

    @property
    def record(self):
        return run_folder.load(run_folder.find(self.json["run_id"]))


def pocketbench(*arguments, format="json"):
    words = [*map(str, arguments), *(["--format", format] if format else [])]
    result = CliRunner().invoke(cli.build(), words, catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr)
