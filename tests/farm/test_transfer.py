"""Transfers against the stand-in's storage, where the machine's own settings come into play."""

import shutil
import ssl
import subprocess

import pytest

from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.commands.farm import transfer

pytestmark = pytest.mark.slow


@pytest.fixture
def url(farm):
    farm.stored("/file").parent.mkdir()
    farm.stored("/file").write_bytes(b"content")
    return farm.signed("/file")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_certificates_do_not_come_from_python_s_own_store(farm, url, tmp_path, monkeypatch):
    """The Mac build from python.org has none there."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=storage"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    farm.server.socket = context.wrap_socket(farm.server.socket, server_side=True)
    secure = url.replace("http:", "https:")

    with pytest.raises(PocketbenchError, match="REQUESTS_CA_BUNDLE") as failure:
        transfer.download(secure, tmp_path / "got", "it", Progress())
    assert "X-Amz" not in failure.value.message
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    transfer.download(secure, tmp_path / "got", "it", Progress())
    assert (tmp_path / "got").read_bytes() == b"content"


def test_a_login_from_netrc_is_not_sent_to_the_storage(url, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password dummy", "utf-8")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    transfer.download(url, tmp_path / "got", "it", Progress())
    assert (tmp_path / "got").read_bytes() == b"content"


def test_a_download_that_is_always_cut_leaves_no_file(farm, url, tmp_path):
    farm.faults["GET"] += ["cut"] * transfer.ATTEMPTS
    with pytest.raises(PocketbenchError, match="broke before the end"):
        transfer.download(url, tmp_path / "out" / "got", "it", Progress())
    assert not list((tmp_path / "out").iterdir())


def test_an_address_that_is_not_the_web_s_is_refused(farm, tmp_path):
    (tmp_path / "local").touch()
    for address in ("", (tmp_path / "local").as_uri()):
        with pytest.raises(PocketbenchError, match="the URL or the response is malformed"):
            transfer.download(address, tmp_path / "got", "it", Progress())
