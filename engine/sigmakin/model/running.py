"""Finds the parameters that a model's `running.py` makes depend on the scale.

Their equations are not solved here, so a process that needs one of them is refused.
"""

from sigmakin.model.derivation import FormulaFault
from sigmakin.model.inputs import Inputs


def running_parameters(inputs: Inputs) -> dict[str, FormulaFault]:
    """Parameters whose equation has a term that survives the restriction, and those tied to one."""
    zero = {name for name, value in inputs.fixed.items() if value == 0}
    running: set[str] = set()
    while True:
        # A parameter that starts at zero and runs can make further ones run.
        stays_zero = zero - running
        found = {term.parameter for term in inputs.source.running if stays_zero.isdisjoint(term.factors)}
        found |= {name for name, (leader, _) in inputs.tied.items() if leader in found}
        if found == running:
            return {
                name: FormulaFault(name, "runs by the model's running.py", running=True) for name in running
            }
        running = found
