import os

import pytest

from tests import models
from tests.command import ONE_SHORT_ROUND, pocketbench


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="set POCKETBENCH_LONG_TESTS=1")
def test_a_tensor_model_runs_with_its_base_and_its_adapter(iphone):
    ran = pocketbench(
        *("run", models.pte("lora"), "-d", "ios", *ONE_SHORT_ROUND),
        *("--weights", models.folder() / "foundation.ptd", "--weights", models.folder() / "german.ptd"),
        *("--input-file", models.inputs("linear"), "--reference", models.outputs("german")),
    )
    assert (ran.code, ran.errors) == (0, [])
    assert ran.rows["output_error(ratio)"]["value"] < 1e-5
