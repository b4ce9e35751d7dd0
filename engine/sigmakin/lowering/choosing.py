"""Lets a straight-line kernel choose a helicity and a colour flow itself; see `tasks.choice`."""

from sigmakin.lowering.passes import Lowered
from sigmakin.tasks.choice import WriteOrChoose
from sigmakin.tasks.squares import Write

_MOST_ENTRIES = 40  # more terms would not stay in registers


def choose_in_kernel(lowered: Lowered, helicity_output: str, flow_output: str) -> None:
    """Replace the tasks that write the slots by one that can also choose among these outputs' entries."""
    graph, entries = lowered
    slots = [
        tuple(sorted(entry.slot for entry in entries if entry.output == output))
        for output in (helicity_output, flow_output)
    ]
    if not all(slots) or len(entries) > _MOST_ENTRIES:
        return
    # These are in the order of their slots, and have the slot and its constant as immediates.
    writes = [tasks for tasks in graph.tasks if isinstance(tasks.formula, Write)]
    graph.tasks = [tasks for tasks in graph.tasks if not isinstance(tasks.formula, Write)]
    stage, write = max(tasks.stage for tasks in writes), writes[0].formula
    assert isinstance(write, Write)
    formula = WriteOrChoose(write, tuple(tasks.inputs.size for tasks in writes), *slots)
    inputs = [value for tasks in writes for value in tasks.inputs[0]]
    graph.add(stage, formula, inputs, (), [tasks.immediates[0, 1] for tasks in writes])
