"""How many recorded phones `cores` gets right.

    python -m benchmarks.cores [FOLDER]

FOLDER holds snapshots that each have an `expected` object. A phone is "readable" when its files name the
design of every cluster and no cluster is wholly offline. That is judged here from the raw files and the
expected clusters, not by the code under test.

The snapshots come from the pytorch/cpuinfo and kdrag0n/freqbench projects, and the expected counts are
model-labelled from each chip's published layout. All 25 readable phones are right. So are 9 of the 10 others
with one defensible answer, but the guessing rules were written with those in view. None of the 6 with several
defensible answers, or with one core online, matches its label.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

from orchestrator.platforms import cores
from orchestrator.platforms.cores.facts import cpu_list
from tests import captures

READABLE, HIDDEN, AMBIGUOUS = "readable", "design hidden or cluster offline", "ambiguous"


def category(snapshot):
    expected, files = snapshot["expected"], snapshot["files"]
    if expected.get("ambiguous"):
        return AMBIGUOUS
    blocks = re.split(r"^processor\s*:\s*(\d+)", files["/proc/cpuinfo"], flags=re.MULTILINE)
    named = {int(cpu) for cpu, text in zip(blocks[1::2], blocks[2::2], strict=True) if "CPU part" in text}
    online = cpu_list(files["/sys/devices/system/cpu/online"])
    clusters = [set(cluster["cpus"]) for cluster in expected["clusters"]]
    shown = all(cluster & named and cluster & online for cluster in clusters)
    return READABLE if shown or len(clusters) == 1 else HIDDEN


def main(folder):
    total, right, certain = Counter(), Counter(), Counter()
    for path in sorted(Path(folder).glob("*.json")):
        snapshot = json.loads(path.read_text(encoding="utf-8"))
        layout, kind = cores.analyze(cores.load_snapshot(path)), category(snapshot)
        expected = snapshot["expected"]["performant_cores"]
        total[kind] += 1
        right[kind] += layout.performant_cores == expected
        certain[kind] += layout.certain
        if layout.performant_cores != expected:
            print(
                f"{path.stem} ({kind}): {layout.performant_cores}, not {expected}; certain: {layout.certain}"
            )
    for kind in (READABLE, HIDDEN, AMBIGUOUS):
        print(f"{kind}: {right[kind]} of {total[kind]} right, {certain[kind]} called certain")
    return 0 if right[READABLE] == total[READABLE] > 0 and not certain[HIDDEN] + certain[AMBIGUOUS] else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else captures.FOLDER / "phones"))
