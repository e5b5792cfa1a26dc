"""`pocketbench --help` against an empty typer program's."""

import argparse
import subprocess
import sys

from benchmarks import pairs

EMPTY = "import typer; typer.run(lambda: None)"
OURS = "from orchestrator.cli import main; main()"


def help_of(program):
    return pairs.timed(
        lambda: subprocess.run([sys.executable, "-c", program, "--help"], check=True, capture_output=True)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20)
    result = pairs.alternate(help_of(OURS), help_of(EMPTY), parser.parse_args().pairs)
    sys.exit(0 if pairs.report("--help against an empty typer program", result, at_most=2) else 1)


if __name__ == "__main__":
    main()
