from orchestrator.cli import run
from tests.command import pocketbench


def test_the_help_of_run_names_every_flag_and_leaves_the_rare_ones_to_help_all():
    short, whole = (pocketbench("run", flag, format=None).stdout for flag in ("--help", "--help-all"))
    assert [option.flag for option in run.OPTIONS.values() if option.flag not in short] == []
    assert ("Evict the CPU caches" in short, "Evict the CPU caches" in whole) == (False, True)
    assert "<list" not in short
