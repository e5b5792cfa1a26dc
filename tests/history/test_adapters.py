"""A series that names its weights carries on from the rows that did not, and takes no other adapter's."""

from dataclasses import replace

import pytest

from orchestrator import history
from orchestrator.results.rows import Results
from tests.history.synthetic import failure, noisy, row

FRENCH, GERMAN = (f"llama|||phone|app|weights=base+{name}|tokens/s" for name in ("french", "german"))
PLAIN = "llama|||phone|app|tokens/s"


def rows(series, nights, level, model_hash):
    model, more = series.partition("|")[0], {"provenance": {"model_hash": model_hash}}
    values = noisy([level] * len(nights), seed=nights[0])
    return [replace(row(n, v, model, **more), series=series) for n, v in zip(nights, values, strict=True)]


def judged(*stretches):
    """The number of rows of each series that `check` sees."""
    found = {}

    def see(judgement):
        found[judgement.series.rows[-1].series] = len(judgement.series.rows)

    results = Results([each for stretch in stretches for each in rows(*stretch)])
    history.check(results=results, watcher=lambda source: see)
    return found


def test_a_step_at_the_upgrade_is_found_and_nothing_is_stale():
    old = rows(PLAIN, range(10), 50, "earlier") + rows(PLAIN, range(10, 20), 50, "fr")
    failed = [failure(night) for night in (20, 21, 22)]
    findings = history.check(results=Results(old + rows(FRENCH, range(23, 28), 35, "fr"), failed))
    assert [(change.verdict, change.series) for change in findings.changes] == [("regression", FRENCH)]


def test_a_level_that_was_accepted_in_the_store_stays_so():
    history.add(Results(rows(PLAIN, range(15), 50, "fr") + rows(PLAIN, range(15, 22), 35, "fr")))
    assert len(history.accept()) == 1
    history.add(Results(rows(FRENCH, range(22, 25), 35, "fr")))
    findings = history.check()
    assert (findings.judged, findings.unjudged, findings.having("regression")) == (1, 0, [])


NUMBERED, LONE = PLAIN.replace("llama", "llama (2)"), PLAIN.replace("llama", "llama (de.ptd)")
OTHER_AAR = PLAIN.replace("llama", "llama (b.aar)")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([(PLAIN, [0, 1], "v1"), (PLAIN, [2], "fr")], [(FRENCH, "fr")], {FRENCH: 4}),
        ([(PLAIN, [0, 1], "fr")], [(GERMAN, "de")], {PLAIN: 2, GERMAN: 1}),
        ([(PLAIN, [0, 2], "de"), (PLAIN, [1, 3], "fr")], [(FRENCH, "fr")], {PLAIN: 2, FRENCH: 3}),
        (
            [(PLAIN, [0], "v1"), (PLAIN, [1], "de"), (PLAIN, [2], "fr")],
            [(FRENCH, "fr"), (GERMAN, "de")],
            {PLAIN: 1, FRENCH: 2, GERMAN: 2},
        ),
        (
            [(PLAIN, [0, 1], "fr"), (NUMBERED, [0], "de")],
            [(FRENCH, "fr"), (GERMAN, "de")],
            {FRENCH: 3, GERMAN: 2},
        ),
        ([(NUMBERED, [0, 1], "de")], [(LONE, "de")], {LONE: 3}),
        ([(OTHER_AAR, [0, 1], "fr")], [(FRENCH, "fr")], {OTHER_AAR: 2, FRENCH: 1}),
        # A series that is still being measured keeps its rows.
        ([(PLAIN, [0, 1, 11], "de")], [(LONE, "de")], {PLAIN: 3, LONE: 1}),
    ],
)
def test_only_rows_of_the_same_files_are_taken_over(old, new, expected):
    before = [(series, nights, 50, model_hash) for series, nights, model_hash in old]
    assert judged(*before, *((series, [9], 50, model_hash) for series, model_hash in new)) == expected


def test_a_comparison_of_adapters_leaves_the_nightly_series_alone():
    compared = [replace(each, settings={"paired": True}) for each in rows(LONE, [20], 50, "de")]
    findings = history.check(results=Results(rows(PLAIN, range(20), 50, "de") + compared))
    assert (findings.judged, findings.unjudged) == (1, 1)


UNKNOWN, CPU, GPU = (PLAIN.replace("|||", f"|{how}|") for how in ("unknown|", "xnnpack|8da4w", "vulkan|none"))


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ([(CPU, "v2")], {CPU: 4}),
        ([(CPU, "v2"), (GPU, "other")], {CPU: 4, GPU: 1}),
        ([(GPU, "other")], {UNKNOWN: 3, GPU: 1}),
        ([(CPU, "v2"), (GPU, "v1")], {UNKNOWN: 3, CPU: 1, GPU: 1}),
    ],
)
def test_a_downloaded_file_carries_on_from_its_rows_with_no_backend(new, expected):
    before = (UNKNOWN, [0, 1], 50, "v1"), (UNKNOWN, [2], 50, "v2")
    assert judged(*before, *((series, [9], 50, model_hash) for series, model_hash in new)) == expected


def test_an_npus_file_carries_on_unless_its_rows_mixed_two_power_modes():
    before = "llama|QnnBackend||phone|binary|tokens/s"
    burst, saver = (f"llama|qnn||phone|binary|chip=SM8650|power_mode={mode}|tokens/s" for mode in ("a", "b"))
    assert judged((before, [0, 1], 50, "fast"), (burst, [9], 50, "fast")) == {burst: 3}
    mixed = (before, [0], 50, "fast"), (before, [1], 20, "slow")
    assert judged(*mixed, (burst, [9], 50, "fast"), (saver, [9], 20, "slow"))[before] == 2
