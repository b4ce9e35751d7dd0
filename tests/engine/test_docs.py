import re

from sigmakin.amplitude import amplitudes
from sigmakin.color import basis as color_basis
from sigmakin.process import currents, diagrams, flavours, size
from support import ROOT


def test_the_librarys_examples_run(capsys):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "library.md").read_text(), re.DOTALL)
    exec("\n".join(examples), {})
    assert re.match(r"\d+\.\d\d pb\n\d+ events", capsys.readouterr().out)


def test_the_stated_limits_are_the_compilers():
    modules = amplitudes, color_basis, currents, diagrams, flavours, size
    limits = {value for module in modules for name, value in vars(module).items() if name.startswith("MAX_")}
    stated = re.findall(r"\| ([\d,]+) \|$", (ROOT / "docs" / "physics.md").read_text(), re.MULTILINE)
    assert {int(number.replace(",", "")) for number in stated} == limits
