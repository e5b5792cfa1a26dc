"""Which classes the installed transformers has for each task. Importing its tables would import torch."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path

BASE = "BASE"
"""The task of a model with no head, such as `BertModel`."""


def tasks(model_type: str) -> dict[str, tuple[str, ...]]:
    """This type's classes by task, such as `MASKED_LM` for `MODEL_FOR_MASKED_LM_MAPPING_NAMES`."""
    return _tables().get(model_type, {})


@cache
def _tables() -> dict[str, dict[str, tuple[str, ...]]]:
    package = find_spec("transformers")
    assert package and package.origin
    source = Path(package.origin).parent / "models" / "auto" / "modeling_auto.py"
    found: defaultdict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for statement in ast.parse(source.read_bytes()).body:
        match statement:
            case ast.Assign([ast.Name(table)], ast.Call(args=[ast.List(rows)])):
                if named := re.fullmatch(r"MODEL_(?:FOR_(\w+)_)?MAPPING_NAMES", table):
                    # A row that is no pair takes in another table, whose rows are read in their own place.
                    pairs = (ast.literal_eval(row) for row in rows if isinstance(row, ast.Tuple))
                    for model_type, names in pairs:
                        found[model_type][named[1] or BASE] = (names,) if isinstance(names, str) else names
    return dict(found)
