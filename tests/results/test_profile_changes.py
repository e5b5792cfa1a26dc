import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.report import compare as report
from orchestrator.results import operator_matching, profile_changes, profiles
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.results.summary import Summary

CONV, ADD, TRANSPOSE = "Convolution (NHWC, F32) IGEMM", "Add (ND)", "Transpose (ND, X32)"


def operator(type, module=None, ms=1.0, weights=None, shape=(1, 8, 8, 4)):
    delegate = None if "::" in type else "XnnpackBackend"
    known = {"module": module, "weights": weights, "shape": list(shape)}
    return {"type": type, "delegate": delegate, "time_ms": ms} | known


def side(operators, seed, drift=(1,) * 16, noise=0.03):
    chance, rounds = np.random.default_rng(seed), []
    for slowdown in drift:
        times = [each["time_ms"] * slowdown * chance.lognormal(0, noise) for each in operators]
        timed = [
            each | {"name": each["type"], "instruction": place, "time_ms": ms, "median_ms": ms}
            for place, (each, ms) in enumerate(zip(operators, times, strict=True))
        ]
        rounds.append(
            {"calls": 10, "call_ms": sum(times), "between_ms": 0, "operators": timed, "delegates": []}
        )
    return CaseRecord(key="", model="net", device="host", profile=profiles.combined(rounds))


def found(a, b):
    (change,) = profile_changes.against_first([side(a, 1), side(b, 2)])
    return [(one.module, one.status) for one in change.operators]


def stack(*weights):
    return [operator(CONV, f"features.{number}", weights=each) for number, each in enumerate(weights)]


def test_a_layer_in_a_sequence_is_found_though_it_renumbers_the_others():
    assert found(stack("a", "b", "c"), stack("a", "new", "b", "c")) == [("features.1", "appeared")]
    assert found(stack("a", "b", "c"), stack("b", "c")) == [("features.0", "went")]


def test_an_operator_with_no_name_is_matched_by_its_shape():
    a = [operator(CONV, ms=size, shape=(size, 2)) for size in (2, 4, 8)]
    (change,) = profile_changes.against_first([side(a, 1), side([operator(CONV, ms=3, shape=(3, 2)), *a], 2)])
    assert [(one.status, one.instruction, round(one.change_ms)) for one in change.operators] == [
        ("appeared", 0, 3)
    ]


def test_a_new_name_or_none_is_no_change():
    a = [operator(CONV, "stem"), operator(ADD, "block")]
    assert found(a, [operator(CONV, "stem.0"), operator(ADD, "block")]) == []
    assert found(a, [operator(CONV), operator(ADD)]) == []


def test_what_splits_the_delegate_is_charged_with_its_transposes():
    first, last, turn = operator(CONV, "first"), operator(CONV, "last"), operator(TRANSPOSE, ms=0.5)
    inside, outside = operator(CONV, "middle"), operator("aten::convolution.out", "middle", 1.1)
    a = [dict(turn), first, inside, last, dict(turn)]
    b = [dict(turn), first, dict(turn), outside, dict(turn), last, dict(turn)]
    (change,) = profile_changes.against_first([side(a, 1), side(b, 2)])
    assert [(one.module, one.status, round(one.change_ms, 1)) for one in change.operators] == [
        ("middle", "left-delegate", 1.1)
    ]
    assert found(b, a) == [("middle", "joined-delegate")]


def test_neither_noise_nor_drift_is_called_a_cause_and_a_slower_operator_is():
    a, drift, alarms = stack(*"abcdefghijkl"), np.linspace(1, 1.6, 16), 0
    for seed in range(40):
        (change,) = profile_changes.against_first([side(a, seed, drift, 0.2), side(a, 99 + seed, drift, 0.2)])
        alarms += bool(change.operators)
    assert alarms <= 4
    assert found(a, [*a[:5], a[5] | {"time_ms": 1.2}, *a[6:]]) == [("features.5", "slower")]


def test_a_side_with_no_profile_keeps_the_others_letters_and_names_stay_text():
    a = stack("a")
    b = [*a, operator("aten::flip.out", "[red]<b>|\x1b[2J")]
    changes = profile_changes.against_first([side(a, 1), CaseRecord(key="", model="gguf"), side(b, 2)])
    summary = Summary([], [], run=RunRecord(run_id="", time=""), profile_changes=changes)
    for text in (report.render(summary, format, plain=True) for format in ("table", "markdown")):
        assert "Where C differs from A" in text
        assert "\x1b" not in text
    assert "[red]<b>" in report.render(summary, "table", plain=True)


OPERATORS = st.lists(
    st.builds(
        operator,
        st.sampled_from([CONV, ADD, TRANSPOSE, "aten::add.out", "aten::flip.out"]),
        st.sampled_from([None, None, "a.0", "a.1", "a.2", "b"]),
        shape=st.sampled_from([(2,), (3,), ()]),
    ),
    max_size=8,
)


@given(OPERATORS, OPERATORS)
def test_every_operator_is_matched_once_and_a_model_with_itself(a, b):
    matches = operator_matching.match(a, b)
    for place, operators in enumerate((a, b)):
        assert sorted(id(one) for each in matches for one in each[place]) == sorted(map(id, operators))
    assert all(first == second for first, second in operator_matching.match(a, [dict(one) for one in a]))
