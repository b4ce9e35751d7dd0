import re
import shutil
import subprocess
import sys

from sigmakin.amplitude import amplitudes
from sigmakin.color import basis as color_basis
from sigmakin.process import currents, diagrams, flavours, size
from support import ROOT


def python_examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_librarys_examples_run(capsys):
    exec("\n".join(python_examples("library.md")), {})
    assert re.match(r"\d+\.\d\d pb\n\d+ events", capsys.readouterr().out)


def test_the_stated_limits_are_the_compilers():
    modules = amplitudes, color_basis, currents, diagrams, flavours, size
    limits = {value for module in modules for name, value in vars(module).items() if name.startswith("MAX_")}
    stated = re.findall(r"\| ([\d,]+) \|$", (ROOT / "docs" / "physics.md").read_text(), re.MULTILINE)
    assert {int(number.replace(",", "")) for number in stated} == limits


def test_the_architecture_pages_observable_needs_one_file_and_one_line(tmp_path):
    (example,) = python_examples("architecture.md")
    folder = shutil.copytree(ROOT / "engine" / "sigmakin", tmp_path / "sigmakin") / "observables"
    (folder / "flow_sum.py").write_text(example)
    table = (folder / "__init__.py").read_text().replace("= (\n", "= (\n    flow_sum.OBSERVABLE,\n", 1)
    (folder / "__init__.py").write_text("from sigmakin.observables import flow_sum\n" + table)
    use = """
import numpy, sigmakin
bridge = sigmakin.Bridge("u u~ > d d~", backend="cpu")
result = bridge.sequence(bridge.flat_momenta(8, 500)[0], outputs=["flow_sum", "flow_me"])
assert result.flow_sum.all() and numpy.allclose(result.flow_sum, result.flow_me.sum(axis=1), 1e-12, 0)
"""
    subprocess.run([sys.executable, "-c", use], cwd=tmp_path, check=True, timeout=120)
