"""Where the real captures are. They are kept outside the repository."""

import os
from pathlib import Path

FOLDER = Path(os.environ.get("POCKETBENCH_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
