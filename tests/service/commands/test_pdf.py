import functools
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sigmakin.beams.sets import load_pdf
from sigmakin.beams.toy import write_toy
from sigmakin_service.cli import main
from sigmakin_service.commands import pdf_download


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """The files of a set with one member, by their names in its archive."""
    write_toy(folder := tmp_path_factory.mktemp("made") / "Mock")
    info = (folder / "Mock.info").read_text().replace("NumMembers: 5", "NumMembers: 1\nSetIndex: 900")
    return {"Mock/Mock.info": info.encode(), "Mock/Mock_0000.dat": (folder / "Mock_0000.dat").read_bytes()}


def archive(files):
    """A text in place of a file's bytes is the target of a link."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=1) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture
def site():
    """A stand-in for LHAPDF's site on loopback: its URL, and the files that it serves."""
    served = {"/pdfsets.index": b"900 Mock 1\n950 ../Mock 1\n"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in served else 404)
            self.end_headers()
            self.wfile.write(served.get(self.path, b""))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=functools.partial(server.serve_forever, 0.01)).start()
        yield f"http://127.0.0.1:{server.server_port}", served
        server.shutdown()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "sets").mkdir()
    monkeypatch.setenv("LHAPDF_DATA_PATH", f"{folder}::")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return folder


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["Mock", "900"])
def test_an_installed_set_is_found_and_listed(site, folder, toy, capsys, name):
    url, served = site
    served["/Mock.tar.gz"] = archive(toy)
    assert main(["pdf", "install", name, "--source", url]) == 0
    assert load_pdf(900).digest == load_pdf("toy").digest
    del served["/Mock.tar.gz"]
    assert main(["pdf", "install", name, "--source", url]) == main(["pdf", "list"]) == 0
    printed = capsys.readouterr().out
    assert "Mock is already in" in printed
    assert ["Mock", "900", "1", str(folder)] in map(str.split, printed.splitlines())


def test_only_the_sets_own_plain_files_are_written(site, folder, toy, tmp_path):
    url, served = site
    strays = {
        "Mock/../../out": b"1",
        str(tmp_path / "out"): b"1",
        "Mock/Mock_0001.dat": "../../out",
        "Other/x": b"1",
    }
    served["/Mock.tar.gz"] = archive(strays | toy)
    assert main(["pdf", "install", "Mock", "--source", url]) == 0
    assert files_in(tmp_path) == {f"sets/{name}": content for name, content in toy.items()}
    assert len(list(tmp_path.rglob("*"))) == 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda toy: archive(toy)[:-2000], "damaged or cut short"),
        (lambda toy: archive(toy)[:-8] + bytes(8), "damaged or cut short"),
        (lambda toy: b"<html>Sign in</html>", "damaged or cut short"),
        (lambda toy: archive({"Mock/Mock.info": toy["Mock/Mock.info"]}), "lacks its file Mock_0000.dat"),
        (lambda toy: archive(toy | {"Mock/Mock_0000.dat": b"---\n1 2\n"}), "is damaged"),
        (lambda toy: archive(toy | {"Mock/padding": bytes(2 << 20)}), "has over"),
    ],
)
def test_a_failure_leaves_the_earlier_set(site, folder, toy, capsys, monkeypatch, damage, message):
    url, served = site
    monkeypatch.setattr(pdf_download, "MOST_BYTES", 2 << 20)
    (folder / "Mock").mkdir()
    (folder / "Mock" / "Mock.info").write_text("earlier")
    served["/Mock.tar.gz"] = damage(toy)
    assert main(["pdf", "install", "Mock", "--source", url, "--replace"]) != 0
    assert message in capsys.readouterr().err
    assert files_in(folder) == {"Mock/Mock.info": b"earlier"}
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Absent", "there is no"),
        ("../Mock", "not the name"),
        ("950", "not the name"),
        ("901", "nearest below is 900"),
    ],
)
def test_a_wrong_name_installs_nothing(site, folder, capsys, name, message):
    assert main(["pdf", "install", name, "--source", site[0]]) == 2
    assert message in capsys.readouterr().err
    assert not list(folder.iterdir())
