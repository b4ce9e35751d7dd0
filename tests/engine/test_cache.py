import errno
import os
import pwd
import tempfile
from pathlib import Path

import pytest

import sigmakin
from sigmakin import cache
from sigmakin.compiler.store import Products
from support import assert_identical, forget_compiled, random_events, resolve

DECAY = "t > b w+"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGMAKIN_CACHE_DIR", str(tmp_path))
    forget_compiled(monkeypatch)
    return tmp_path


def forbid_compiling(monkeypatch, backend):
    monkeypatch.setattr(type(backend.target), "compile", lambda *_: pytest.fail("something was compiled"))


def test_a_new_parameter_point_compiles_nothing(shared_bridge, backend, monkeypatch):
    first = shared_bridge("g g > t t~")
    forbid_compiling(monkeypatch, backend)
    second = sigmakin.Bridge("G G>T T~", parameters={"MT": 160, "WT": 0, "aS": 0.1}, backend=backend)
    assert second.id != first.id
    assert second.subprocesses[0].masses == [0, 0, 160, 160]
    assert (second.sequence(random_events(second)).me > 0).all()


def test_an_observable_is_compiled_at_its_first_use(folder, backend):
    bridge = sigmakin.Bridge(DECAY, backend=backend)
    momenta = random_events(bridge)

    def compiled():
        parts = "summed", "terms", "channels", "diagrams"
        return {part for part in parts if Products(bridge.resolved, backend.target).has(part)}

    bridge.sequence(momenta)
    assert compiled() == {"summed"}
    bridge.unweight(momenta, color_channel=0)
    assert compiled() == {"summed", "terms", "channels"}
    bridge.sequence(momenta, amp2=True)
    assert "diagrams" in compiled()


def test_the_id_follows_meaning_and_not_spelling():
    alike = [resolve("g g > t t~"), resolve("G  G>T T~"), resolve("g g > t t~", parameters={"MT": 173})]
    assert len({resolved.id for resolved in alike}) == 1
    options = [{"precision": "single"}, {"zero_tchannel_width": True}, {"model": "sm-no_b_mass"}, {}]
    different = [resolve("g g > t t~", **option) for option in options]
    different += [resolve("g g > q q~", labels={"q": [name], "q~": [f"{name}~"]}) for name in "ud"]
    assert len({resolved.id for resolved in different}) == len({r.code_id for r in different}) == 6


def test_precompiled_kernels_are_found_on_disk_and_damaged_ones_rebuilt(folder, backend, monkeypatch):
    resolved = resolve(DECAY)
    assert not sigmakin.is_compiled(resolved, backend.target)
    sigmakin.precompile(resolved, backend.target)
    forget_compiled(monkeypatch)
    assert sigmakin.is_compiled(resolved, backend.target)
    assert not sigmakin.is_compiled(resolved, backend.target, ["diagrams"])
    with monkeypatch.context() as patch:
        forbid_compiling(patch, backend)
        bridge = sigmakin.Bridge(resolved, backend=backend)
        expected = bridge.sequence(momenta := random_events(bridge))

    for entry in folder.glob("*.entry"):
        entry.write_bytes(entry.read_bytes()[:-9] + b"overwrite")
    forget_compiled(monkeypatch)
    assert not sigmakin.is_compiled(resolved, backend.target)
    assert_identical(sigmakin.Bridge(DECAY, backend=backend).sequence(momenta), expected)


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_an_entry_cut_short_is_a_miss(folder, kept):
    cache.write("key", b"content")
    assert cache.read("key") == b"content"
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    assert cache.read("key") is None


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setenv("SIGMAKIN_CACHE_BYTES", "3500")
    for key in "abcade":
        if cache.read(key) is None:
            cache.write(key, bytes(1000))
        for entry in folder.iterdir():  # file times are too coarse to order these by themselves
            os.utime(entry, (entry.stat().st_mtime - 10,) * 2)
    assert [key for key in "abcde" if cache.read(key)] == ["a", "d", "e"]


def test_an_unwritable_cache_only_warns(folder, monkeypatch, caplog):
    (folder / "file").touch()
    monkeypatch.setenv("SIGMAKIN_CACHE_DIR", str(folder / "file" / "cache"))
    cache.write("key", b"content")
    assert cache.read("key") is None
    assert "cannot write to the cache" in caplog.text


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("3500", 3500),
        ("2G", 2 << 30),
        ("512 MiB", 512 << 20),
        ("1.5gb", 3 << 29),
        ("1e9", 10**9),
        ("", 2 << 30),
    ],
)
def test_a_size_limit_may_have_a_unit(monkeypatch, text, size):
    monkeypatch.setenv("SIGMAKIN_CACHE_BYTES", text)
    assert cache.size_limit() == size


def test_a_bad_size_limit_is_named(folder, monkeypatch):
    monkeypatch.setenv("SIGMAKIN_CACHE_BYTES", "plenty")
    with pytest.raises(sigmakin.InputError, match="SIGMAKIN_CACHE_BYTES"):
        cache.write("key", b"content")


def test_a_full_disk_leaves_no_draft(folder, monkeypatch, caplog):
    def fill_up(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    cache.write("key", b"content")
    assert not list(folder.iterdir())
    assert "No space left" in caplog.text


def test_a_user_without_a_home_gets_a_private_folder(tmp_path, monkeypatch):
    for name in ("SIGMAKIN_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cache.write("key", b"content")
    assert cache.read("key") == b"content"
    (private,) = tmp_path.iterdir()
    assert private.stat().st_mode & 0o777 == 0o700
    private.chmod(0o777)
    with pytest.raises(sigmakin.InputError, match="others can write"):
        cache.read("key")
