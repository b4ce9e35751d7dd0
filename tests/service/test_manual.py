"""The examples of the README and docs/, as a reader would type them. The engine's tests run library.md."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from sigmakin_service.cli import main
from sigmakin_service.commands.bench import benchmark_modules
from support import ROOT, resolve

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

# Blocks that install, serve for ever, take minutes or need MadEvent. Their sigmakin commands are only parsed.
NOT_RUN = re.compile(
    r"^(make|pip|docker|kubectl|uvicorn|sigmakin (serve|compile|bench (load|soak)))\b|generate_events",
    re.MULTILINE,
)
BENCHMARK_PAGE = "performance.md"
SHORTER = {
    "sigmakin check ": "--events 1000",
    "sigmakin generate ": "--events 200 --adapt-events 1e4",
    'sigmakin bench "': "--sizes 64 --modes summed --runs 2 --buffer-mib 1",
}


def blocks(page):
    return [(kind, text) for kind, text in BLOCK.findall(page.read_text()) if kind in ("python", "sh")]


def is_run(page, text):
    return page.name not in ("library.md", BENCHMARK_PAGE) and not NOT_RUN.search(text)


def lines(text):
    return text.replace("\\\n", " ").splitlines()


def run_block(kind, text):
    if kind == "sh" and all(line.startswith("sigmakin ") for line in lines(text)):
        for line in lines(text):
            flags = "".join(flags for start, flags in SHORTER.items() if line.startswith(start))
            assert main([*shlex.split(line, comments=True)[1:], *flags.split()]) == 0, line
        return
    for program in ("curl", "jq", "gfortran"):
        if re.search(rf"\b{program} ", text) and not shutil.which(program):
            pytest.skip(f"needs {program}")
    if "import madspace" in text:
        pytest.importorskip("madspace")
    interpreter = [sys.executable] if kind == "python" else ["bash", "-eo", "pipefail"]
    subprocess.run([*interpreter, "-c", text.replace("curl -s", "curl -sf")], check=True, timeout=300)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(is_run(page, text) for _, text in blocks(page))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("examples").symlink_to(ROOT / "examples")
    resolved = resolve("g g > t t~")
    for name in ("other.dat", "param_card.dat"):
        Path(name).write_text(resolved.model.card(resolved.point))
    for kind, text in blocks(page):
        if is_run(page, text):
            run_block(kind, text.replace("http://127.0.0.1:8000", service.url))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "openapi" / "README.md"]:
        for path, anchor in re.findall(
            r"\]\((?!https://)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
        ):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text())) == {
        page.name for page in PAGES[1:]
    }


def test_the_other_commands_have_valid_options(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    commands = [
        import_module(f"sigmakin_service.commands.{name}")
        for name in ("serve", "compile", "link", "check", "generate")
    ]
    for module in [*commands, *benchmark_modules().values()]:
        monkeypatch.setattr(module, "run", lambda _: 0)
    texts = [text for page in PAGES for _, text in blocks(page) if not is_run(page, text)]
    typed = [line for text in texts for line in lines(text) if re.match(r"sigmakin [^$]*$", line)]
    assert typed
    for line in typed:
        assert main(shlex.split(line, comments=True)[1:]) == 0, line
