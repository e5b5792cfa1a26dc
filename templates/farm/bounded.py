"""Usage: bounded.py SECONDS ARGUMENT...  Runs pocketbench, and ends it after that long.

The suite's deadline acts between rounds. This catches a download or a round that outlasts it, so that the
job still ends before its timeout, and returns the rounds that are on disk.
"""

import signal
import sys

from orchestrator.cli import main

signal.alarm(int(sys.argv.pop(1)))
main()
