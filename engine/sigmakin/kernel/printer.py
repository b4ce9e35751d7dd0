"""Prints the IR for people to read."""

from sigmakin.kernel.ir import Function, Module


def format_module(module: Module) -> str:
    kernels = [format_function(kernel, f"kernel {kernel.name}") for kernel in module.kernels]
    routines = [
        format_function(routine.function, f"routine {number} {routine.function.name}")
        for number, routine in enumerate(module.routines)
    ]
    return "\n\n".join(kernels + routines)


def format_function(function: Function, title: str) -> str:
    """A line for each instruction. `%n` is the result of the instruction at position n."""
    buffers = ", ".join(
        f"{name}: {'writable ' * spec.writable}{spec.storage}{'?' * spec.optional}"
        for name, spec in function.parameters.items()
    )
    lines = [f"{title}({buffers})"]
    depth = 1
    for position, (operation, type, arguments, detail) in enumerate(function.instructions):
        depth -= operation == "end"
        result = "" if type == "void" else f"%{position}: {type} = "
        operands = [*([] if detail is None else [str(detail)]), *(f"%{each}" for each in arguments)]
        lines.append(f"{'  ' * depth}{result}{operation} {', '.join(operands)}".rstrip())
        depth += operation in ("when", "loop")
    return "\n".join(lines)
