import pytest

from orchestrator.formats import writers
from orchestrator.results.rows import Results
from tests.formats import samples
from tests.history.synthetic import row


@pytest.mark.parametrize(
    "text",
    ["a\x1b[2Jb", "\x9b31m", "a\rb", "\x07 ", "a\u202eb", '\'"a\\u001b"', '"a\\u001b" ', "'\"", '\'"a"'],
)
def test_csv_holds_nothing_that_a_terminal_obeys_and_reads_back(text):
    written = row(1, 5, text, unit="tokens/s", run_id=text, tags=(text,), provenance={"os": text})
    table = writers.write(Results([written]), "csv")
    assert table.replace("\n", "").isprintable()
    assert samples.read(table).rows == [written]
