import os
import stat
from pathlib import Path

import pytest

from sigmakin.errors import InputError
from sigmakin_service.whole_file import WholeFiles, whole_file


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def write_all(*paths):
    with WholeFiles() as files:
        for path in paths:
            files.open(path).write(b"new")


def test_all_files_appear_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("earlier")
    write_all(tmp_path / "a", tmp_path / "b")
    assert contents(tmp_path) == {"a": b"new", "b": b"new"}


@pytest.mark.parametrize("failing", "abcd")
def test_if_one_file_cannot_be_put_in_place_the_others_are_taken_back(tmp_path, monkeypatch, failing):
    for name in "ad":
        (tmp_path / name).write_text("earlier")
    replace = Path.replace

    def refuse(source, target):
        if target.name == failing and source.read_bytes() == b"new":
            raise OSError(28, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError, match=f"No space.*/{failing}'"):
        write_all(*(tmp_path / name for name in "abcd"))
    assert contents(tmp_path) == {"a": b"earlier", "d": b"earlier"}


def test_a_link_and_the_mode_of_its_file_are_kept(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    with whole_file(link) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == 0o600  # private while it is written, too
        stream.write(b"new")
    assert (link.is_symlink(), file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (True, b"new", 0o600)


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "is a folder"), ("absent/out", "does not exist"), ("kept", "read-only"), ("first", "named twice")],
)
def test_a_bad_path_is_refused_when_it_is_opened(tmp_path, name, message):
    (tmp_path / "kept").touch(0o400)
    with pytest.raises(InputError, match=message):
        write_all(tmp_path / "first", tmp_path / name)
    assert contents(tmp_path) == {"kept": b""}


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="this system takes no advice on files")
def test_a_large_file_is_sent_to_the_disk_as_it_grows_and_a_refusal_loses_nothing(tmp_path, monkeypatch):
    sent, piece = [], os.urandom(5 << 20)

    def refuse(descriptor, start, size, advice):
        sent.append((start, size))
        raise OSError("this disk takes no advice")

    monkeypatch.setattr(os, "posix_fadvise", refuse)
    with whole_file(tmp_path / "events") as file:
        file.writelines([piece] * 5)
    assert sent == [(0, 10 << 20), (10 << 20, 10 << 20)]
    assert (tmp_path / "events").read_bytes() == piece * 5
