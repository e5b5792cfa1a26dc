"""The generated pages and the catalogue of problems, against the code."""

import ast
import re
from typing import get_args, get_type_hints

import pytest

from orchestrator.base import protocol
from orchestrator.results import advice
from tests import reference

ID = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)+")
RAISES = re.compile(r"(Error|Problem)$")
NOT_PROBLEMS = """
    arm64-v8a armeabi-v7a bad-night build-time compare-base day-first farm-package file-size fill-memory
    fixed-performance for-each-ref gha-bigger gha-smaller hidden-regression joined-delegate last-run
    left-delegate litert-lm llama-bench llama-server ls-files ls-remote ls-tree merge-base mnn-llm-bench
    month-first narrow-headers no-permissions no-such-chore page-only platform-config platform-tools
    pocketbench-history pocketbench-shell rev-list rev-parse self-test smollm2-135m start-server symbolic-ref
    system-err system-out tiny-llama too-few-rounds too-old top-app us-west-2 uses-native-library uses-sdk
    utf-8 utf-8-sig
""".split()  # noqa: SIM905
"""Ids travel through tables, constants and helpers, so every other text of their shape is taken for one."""


def ids_in(source):
    """The problem ids that this code can raise. One that it only tests for, or lists in a set, is not."""
    found, nodes = set(), [ast.parse(source)]
    while nodes:
        match node := nodes.pop():
            case ast.Compare() | ast.Set() | ast.JoinedStr() | ast.Name():
                continue
            case ast.Constant(str(name)) if ID.fullmatch(name):
                found.add(name)
            # An id of one word, or one that is put together, is known only by its place.
            case ast.Call(ast.Name(kind) | ast.Attribute(attr=kind), [first, _, *_]) if RAISES.search(kind):
                if isinstance(first, ast.JoinedStr):
                    found.add(ast.unparse(first))
                elif isinstance(first, ast.Constant) and str(first.value).isalpha():
                    found.add(first.value)
            case ast.Yield(ast.Tuple([ast.Constant(str(name)), ast.JoinedStr() | ast.Constant(str())])):
                if name.isalpha() and name.islower():
                    found.add(name)
        nodes += ast.iter_child_nodes(node)
    return found - set(NOT_PROBLEMS)


@pytest.mark.parametrize("name", reference.PAGES)
def test_each_page_is_current(name):
    current = (reference.FOLDER / name).read_text("utf-8") == reference.PAGES[name]()
    assert current, f"docs/reference/{name} is stale. Run `make docs`."


def test_the_catalogue_has_just_the_ids_that_the_code_raises():
    sources = (path for path in reference.ROOT.glob("orchestrator/**/*.py") if "migrations" not in path.parts)
    raised = {name for path in sources for name in ids_in(path.read_bytes())}
    raised.remove("f'{failure.stage}-failed'")
    raised |= {f"{stage}-failed" for stage in get_args(get_type_hints(protocol.Failure)["stage"])}
    listed = [name for problems in reference.catalogue().values() for name in problems]
    assert raised - set(listed) == set(), f"Add these to {reference.CATALOGUE}, or else to NOT_PROBLEMS."
    assert set(listed) - raised == set(), "The code never raises these."
    assert len(listed) == len(set(listed))
    assert advice.STRICT - raised == set()


@pytest.mark.parametrize(
    ("source", "ids"),
    [
        ("errors.UsageError('a-b' if x else 'c-d', text)", {"a-b", "c-d"}),
        ("UNCLEAR = 'a-b'; TABLE = [(pattern, 'c-d')]; collector.note(id='e-f')", {"a-b", "c-d", "e-f"}),
        ("Problem('late', 'error', text); yield 'noisy', f'{x} varied.'", {"late", "noisy"}),
        ("problem.id in ('a-b', 'c-d'); STRICT = {'e-f'}; ValueError('no')", set()),
    ],
)
def test_an_id_is_found_however_it_is_raised(source, ids):
    assert ids_in(source) == ids


def test_each_problem_has_its_meaning_and_next_step_in_sentences():
    for problems in reference.catalogue().values():
        for name, each in problems.items():
            assert list(each) == ["means", "next"], name
            assert all(re.fullmatch(r".+ .+\.", text) and "](" not in text for text in each.values()), name
