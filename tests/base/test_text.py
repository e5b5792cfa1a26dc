import pytest

from orchestrator.base import text

SAVED = "Once upon a time\r\ngrößer 日本\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_reads_alike_in_each_encoding(tmp_path, encoding):
    (tmp_path / "saved").write_bytes(SAVED.encode(encoding))
    assert text.read(tmp_path / "saved", 1 << 20) == SAVED


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"one\ncaf\xe9", "not UTF-8 text at line 2"), (b"x" * (2 << 20), "over 1 MB")],
    ids=["cp1252", "large"],
)
def test_a_refusal_names_its_cause(tmp_path, data, cause):
    (tmp_path / "saved").write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        text.read(tmp_path / "saved", 1 << 20)
