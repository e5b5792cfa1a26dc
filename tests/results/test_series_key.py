"""A series' name, and its parts."""

import random
import unicodedata

import pytest

from orchestrator.results.rows import Labels, SeriesKey, case_key, is_series, series_key

PIECES = ["|", "%", "%7C", "%25", "7C", "25", "%41", "=", ":", " ", "\n", "a", "\u00e9", "日"]


def any_key(chance):
    def text():
        return "".join(chance.choices(PIECES, k=chance.randrange(4)))

    workload = tuple(f"{text()}={text()}" for _ in range(chance.randrange(3)))
    return SeriesKey(*(text() or None for _ in range(5)), workload, text())


@pytest.mark.parametrize("seed", range(5))
def test_every_key_has_a_name_of_its_own_and_comes_back_from_it(seed):
    chance = random.Random(seed)
    keys = {any_key(chance) for _ in range(500)}
    assert len(set(map(str, keys))) == len(keys)
    for key in keys:
        assert SeriesKey.parse(str(key)) == key
        assert is_series(str(key))
        assert SeriesKey.parse(series_key(key.case)).workload == key.workload


def test_the_stored_name_is_as_it_always_was():
    stored = "a%7Cb|xnnpack||100%25|app|args=x%7Cy|cold=true|threads=2|latency(ms):p90"
    workload = ("args=x|y", "cold=true", "threads=2")
    key = SeriesKey("a|b", "xnnpack", None, "100%", "app", workload, "latency(ms):p90")
    assert (str(key), SeriesKey.parse(stored)) == (stored, key)
    options = {"threads": 2, "cold": True, "args": "x|y"}
    assert case_key("a|b", "xnnpack", None, "100%", "app", options) == key.case


def test_both_spellings_of_an_accent_name_one_series():
    assert str(SeriesKey(unicodedata.normalize("NFD", "caf\u00e9"))) == "caf\u00e9|||||"


def test_only_known_labels_replace_a_key_s_own():
    key = SeriesKey.parse("mv2|xnnpack||old|app|threads=2|tokens/s")
    assert str(key.with_labels(Labels(model="", device="new"))) == "mv2|xnnpack||new|app|threads=2|tokens/s"
