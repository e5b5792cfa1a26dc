"""How fast is our reorder operator on ExecuTorch, against FBGEMM's own kernel?

    python -m benchmarks.reorder [--rounds 6] [--threads 1]

Each line is one run of `op` at the default sizes, in which the two take turns and must give equal results.

With and without broadcast, equal lists take 0.58x and 1.8x FBGEMM's time, and ragged ones 14x and 9x. An
exported graph cannot loop over lists whose lengths it does not know, so it indexes ragged ones element by
element, where FBGEMM copies each list whole.
"""

import argparse
import itertools
import os
import sys
import tempfile

from benchmarks import pairs
from orchestrator import export
from orchestrator.base import metrics
from orchestrator.base.progress import Progress
from orchestrator.commands.microbench import catalog, op
from orchestrator.results import rounds
from tests.microbench import fbgemm


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--threads", type=int, default=1)
    values = vars(parser.parse_args()) | {"device": ["host"], "warmup": 5, "iter": 20, "no_history": True}
    folder = str(fbgemm.folder())
    sys.path.append(folder)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), folder)))
    operator = catalog.find("reorder_batched_ad_indices")
    with tempfile.TemporaryDirectory() as os.environ["POCKETBENCH_HOME"], export.one_process():
        for ragged, broadcast in itertools.product((False, True), (True, False)):
            arguments = operator.arguments([]) | {"ragged": ragged, "broadcast_indices": broadcast}
            run = op.measure(operator, arguments, op.prepared(operator, values), Progress())
            for case in run.cases:
                if case.state != "measured":
                    sys.exit(case.problems[-1].message)
            times = rounds.pairs(*run.cases)[metrics.INFERENCE_LATENCY.name]
            work = f"{'ragged' if ragged else 'equal'} lists, {'with' if broadcast else 'no'} broadcast"
            pairs.report(f"{work}: ours against FBGEMM", pairs.ratio_of(*times), unit="ms")


if __name__ == "__main__":
    main()
