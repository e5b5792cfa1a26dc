import pytest

from orchestrator.base import downloads


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:secret@host:8080/a/b.pte?token=secret#sha256=ab", "https://host:8080/a/b.pte#sha256=ab"),
        ("https://me:sec/ret@host/a.pte", "https://host/a.pte"),
        ("https://me:s?ec#ret@host/a.pte?secret", "https://host/a.pte"),
        ("https://me:sec@ret@[::1]:80/a.pte", "https://[::1]:80/a.pte"),
        ("HTTP://host/models/@scope/a.pte", "http://host/models/@scope/a.pte"),
        ("https://example.com [the link] sum it up", "https://example.com [the link] sum it up"),
        ("a.pte?x", "a.pte?x"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert downloads.public(url) == shown
