"""`compare` on the host with real models and one thread: a copy, and a model with 25% more work.

The models have eight and ten convolutions. The copy's ratios lie between 0.994 and 1.003, and the larger
model's between 1.243 and 1.255.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from orchestrator import export
from orchestrator.base.progress import Progress
from orchestrator.commands import compare
from orchestrator.options import Options

SOURCE = """
import torch

def stack(layers):
    torch.manual_seed(0)
    blocks = [m for _ in range(layers) for m in (torch.nn.Conv2d(32, 32, 3, padding=1), torch.nn.ReLU())]
    return torch.nn.Sequential(*blocks).eval(), (torch.randn(1, 32, 32, 32),)
"""


def verdicts(a, b, count, flags):
    found = []
    for _ in range(count):
        result = compare.compare([str(a), str(b)], flags, Progress())
        found += [one for one in result.comparisons if one.headline]
    ratios = sorted(one.ratio for one in found)
    print(
        f"{dict(Counter(one.verdict for one in found))}; ratios {ratios[0]:.3f} to {ratios[-1]:.3f}",
        flush=True,
    )
    return [one.verdict for one in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-time", type=float, help="for each comparison; rounds shorten to fit")
    flags = {"device": "host", "threads": 1, "no_history": True, "max_time": parser.parse_args().max_time}
    with tempfile.TemporaryDirectory() as name:
        os.environ["POCKETBENCH_HOME"], folder = name, Path(name)
        (folder / "net.py").write_text(SOURCE, encoding="utf-8")
        source = Options(model=f"{folder / 'net.py'}:stack")
        with export.one_process():
            base, more = (export.obtain(source, Progress(), {"layers": layers}).path for layers in (8, 10))
        print("A against a copy of A: ", end="")
        same = verdicts(base, shutil.copy(base, folder / "copy.pte"), 20, flags)
        print("8 convolutions against 10: ", end="")
        slower = verdicts(base, more, 10, flags)
    sys.exit(0 if same.count("better") + same.count("worse") <= 3 and slower.count("worse") == 10 else 1)


if __name__ == "__main__":
    main()
