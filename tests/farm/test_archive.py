import stat
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.errors import PocketbenchError
from orchestrator.commands.farm import archive


def unpack(folder, members):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as made:
        for member, content in members:
            made.writestr(member, content)
    left_out = archive.unpack(folder / "a.zip", folder / "in" / "out")
    files = [path for path in folder.rglob("*") if not path.is_dir() and path.name != "a.zip"]
    return sorted(path.relative_to(folder / "in" / "out").as_posix() for path in files), left_out


def test_only_regular_files_inside_the_folder_are_written(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    strays = [
        "../up",
        "a\\..\\..\\up",
        str(tmp_path / "absolute"),
        "C:drive",
        "d/" * 40 + "deep",
        "ok/file/under",
    ]
    members = [("ok/file", "x"), ("nul.txt", "x"), (link, ".."), *((name, "x") for name in strays)]
    written, left_out = unpack(tmp_path, members)
    assert written == ["_nul.txt", "ok/file"]
    assert len(left_out) == 1 + len(strays)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_MEMBERS"])
def test_an_archive_past_a_limit_is_refused_before_anything_is_written(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 1)
    with pytest.raises(PocketbenchError, match="holds over"):
        unpack(tmp_path, [("a", "x"), ("b", "x")])
    assert not (tmp_path / "in").exists()


@given(st.lists(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", " ", ":"]), min_size=1, max_size=6)))
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_no_name_leaves_the_folder(tmp_path_factory, names):
    written, _ = unpack(tmp_path_factory.mktemp("zip"), [("".join(name), "x") for name in names])
    assert len(written) <= len(names)
