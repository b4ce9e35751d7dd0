"""The child process of `ufo.py`: runs a UFO folder and writes its objects as JSON.

It imports nothing of sigmakin. The folder's `object_library` is replaced by the classes here, and its decay
tables and card writer are skipped. Those are the only files in which FeynRules wrote Python 2 syntax, and
imports follow Python 2's rules, so Python 2 models load as they are.
"""

import builtins
import importlib.util
import json
import re
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

PACKAGE = "ufo_model"
SKIPPED_MODULES = ("decays", "write_param_card", "build_restrict")
STRONG_COUPLING = ("aS", "G")
UNITARY_GAUGE = 0  # in the list `gauge` of a model's __init__.py

# Class: (the list that collects its objects, its positional arguments).
CLASSES = {
    "Particle": ("all_particles", "pdg_code name antiname spin color mass width texname antitexname charge"),
    "Parameter": ("all_parameters", "name nature type value texname lhablock lhacode"),
    "Vertex": ("all_vertices", "name particles color lorentz couplings"),
    "Coupling": ("all_couplings", "name value order"),
    "Lorentz": ("all_lorentz", "name spins structure formfactors"),
    "Function": ("all_functions", "name arguments expression"),
    "CouplingOrder": ("all_orders", "name expansion_order hierarchy perturbative_expansion"),
    "Propagator": ("all_propagators", "name numerator denominator"),
    "FormFactor": ("all_form_factors", "name type value"),
    "Decay": ("all_decays", "particle partial_widths"),
    "CTParameter": ("all_CTparameters", "name type value texname"),
    "CTVertex": ("all_CTvertices", "name particles color lorentz couplings type loop_particles"),
    "CTCoupling": ("all_CTcouplings", "name value order"),
    "Running": ("all_running_elements", "name run_objects value"),
}


class Record:
    """Any UFO object. It keeps its arguments as attributes, and adds itself to its class's collection."""

    collection: ClassVar[list["Record"]]
    positional: ClassVar[list[str]]

    def __init__(self, *values: Any, **attributes: Any) -> None:
        vars(self).update(zip(self.positional, values, strict=False), **attributes)
        self.collection.append(self)

    def __str__(self) -> str:
        return str(self.get("name"))

    def get(self, name: str, default: Any = None) -> Any:
        return vars(self).get(name, default)

    def set(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def anti(self) -> "Record":
        own = vars(self)
        color = own["color"] if own["color"] in (1, 8) else -own["color"]
        opposite = {"pdg_code": -own["pdg_code"], "charge": -own["charge"], "color": color}
        return type(self)(**own | opposite | {"name": own["antiname"], "antiname": own["name"]})


class SkippedModule(ModuleType):
    """Stands for a file that is not run. Every list that the model asks it for is empty."""

    def __getattr__(self, name: str) -> list[Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return []


def import_as_python_2(folder: Path) -> None:
    """Makes `import particles` in a model's file mean `from . import particles`.

    Each file then runs once, however it is imported, and becomes a name in `__init__.py`. FeynRules relied on
    that: its `__init__.py` uses `function_library` without importing it.
    """
    python_3_import = builtins.__import__

    def python_2_import(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        from_model = level == 0 and globals and globals.get("__package__") == PACKAGE
        if from_model and (f"{PACKAGE}.{name}" in sys.modules or (folder / f"{name}.py").is_file()):
            level = 1
        return python_3_import(name, globals, locals, fromlist, level)

    builtins.__import__ = python_2_import


def run_model(folder: Path) -> ModuleType:
    """Runs the folder's code. Returns the object library."""
    library = ModuleType("object_library")
    vars(library).update(UFOBaseClass=Record, UFOError=type("UFOError", (Exception,), {}))
    for name, (collection, positional) in CLASSES.items():
        setattr(library, collection, [])
        fields = {"collection": getattr(library, collection), "positional": positional.split()}
        setattr(library, name, type(name, (Record,), fields))
    spec = importlib.util.spec_from_file_location(PACKAGE, folder / "__init__.py")
    assert spec and spec.loader
    package = sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    for module in (library, *map(SkippedModule, SKIPPED_MODULES)):
        sys.modules[module.__name__] = sys.modules[f"{PACKAGE}.{module.__name__}"] = module
        setattr(package, module.__name__, module)
    sys.path.insert(0, str(folder))
    import_as_python_2(folder)
    if (folder / "function_library.py").is_file():  # as MadGraph's conversion to Python 3 does
        importlib.import_module(f"{PACKAGE}.function_library")
    spec.loader.exec_module(package)
    if (folder / "running.py").is_file():
        importlib.import_module(f"{PACKAGE}.running")
    for collection, _ in CLASSES.values():  # __init__.py has the last word, and may filter the lists
        setattr(library, collection, getattr(package, collection, getattr(library, collection)))
    vars(library)["gauge"] = getattr(package, "gauge", [UNITARY_GAUGE])
    return library


def export(model: ModuleType) -> dict[str, Any]:
    if not model.all_particles or not model.all_vertices:
        raise ValueError("its __init__.py defines no particles or no vertices")
    structures: dict[tuple[str, str], int] = {}
    couplings = []
    vertices = []
    for vertex in model.all_vertices:
        terms = []
        for (color, lorentz), entry in vertex.couplings.items():
            structure = structures.setdefault(structure_texts(vertex.lorentz[lorentz]), len(structures))
            for coupling in entry if isinstance(entry, list) else [entry]:
                couplings.append((coupling.name, str(coupling.value), coupling.order))
                terms.append((vertex.color[color], structure, coupling.name))
        vertices.append(([particle.pdg_code for particle in vertex.particles], terms))

    # Models from before UFO had coupling_orders.py get MadGraph's default hierarchy.
    used = sorted({name for _, _, orders in couplings for name in orders})
    orders = {name: (2 if name == "QED" and used == ["QCD", "QED"] else 1, 99, False) for name in used}
    for order in model.all_orders:
        orders[order.name] = order.hierarchy, order.expansion_order, bool(order.get("perturbative_expansion"))

    parameters = distinct("parameter", map(parameter_row, model.all_parameters))
    return {
        "particles": distinct("particle", map(particle_row, model.all_particles), key=1),
        "external": [row for row in parameters if len(row) == 4],
        "internal": [row for row in parameters if len(row) == 3],
        "couplings": {name: rest for name, *rest in distinct("coupling", couplings)},
        "structures": list(structures),
        "vertices": vertices,
        "orders": orders,
        "functions": [
            # ('z') is a common slip for ('z',).
            (f.name, [f.arguments] if isinstance(f.arguments, str) else f.arguments, f.expression)
            for f in model.all_functions
        ],
        "propagators": [propagator_row(p, model) for p in model.all_particles if p.get("propagator")],
        "feynman_gauge_only": UNITARY_GAUGE not in model.gauge,
        "running": [
            [parameter.name for parameter in term if parameter.name not in STRONG_COUPLING]
            for element in model.all_running_elements
            for term in element.run_objects
        ],
    }


def structure_texts(lorentz: Any) -> tuple[str, str]:
    """As it is written, and with the value of each of its form factors in place of the name."""
    written = text = lorentz.get("structure", "external")
    for each in lorentz.get("formfactors") or ():
        text = f"({each.value})".join(re.split(rf"\b{re.escape(each.name)}\b", text))
    return written, text


def propagator_row(particle: Any, model: ModuleType) -> tuple[Any, ...]:
    own = particle.propagator
    if isinstance(own, list | tuple | dict):  # one for each gauge
        own = own[UNITARY_GAUGE]
    by_name = {str(each): each for each in model.all_propagators}
    if (
        not isinstance(own, Record) and str(own) not in by_name
    ):  # only the processes that need it are refused, for an unknown name
        return particle.pdg_code, str(own), ""
    own = by_name.get(own, own)
    return particle.pdg_code, str(own.numerator), str(own.get("denominator") or "")


def particle_row(particle: Any) -> tuple[Any, ...]:
    pdg = particle.pdg_code
    goldstone = any(particle.get(flag) for flag in ("goldstone", "goldstoneboson", "GoldstoneBoson"))
    return (
        particle.name,
        pdg,
        pdg if particle.name == particle.antiname else -pdg,
        particle.spin,
        particle.color,
        float(particle.charge),
        str(particle.mass),
        str(particle.width),
        goldstone or particle.spin < 0,
        bool(particle.get("propagator")),
        bool(particle.get("propagating", True)),
    )


def parameter_row(parameter: Any) -> tuple[Any, ...]:
    if parameter.nature != "external":
        return parameter.name, str(parameter.value), parameter.type == "real"
    value = complex(parameter.value)
    if value.imag:
        raise ValueError(f"the external parameter {parameter.name} is complex; a card holds real numbers")
    return parameter.name, value.real, parameter.lhablock.upper(), list(parameter.lhacode)


def distinct(kind: str, rows: Iterable[tuple[Any, ...]], key: int = 0) -> list[tuple[Any, ...]]:
    """The rows without repeats. Two that agree in the column `key` must agree in all."""
    seen: dict[Any, tuple[Any, ...]] = {}
    for row in rows:
        if seen.setdefault(row[key], row) != row:
            raise ValueError(f"it has two different definitions of {kind} {row[key]}")
    return list(seen.values())


def explain(error: Exception, folder: Path) -> str:
    if isinstance(error, SyntaxError):
        return (
            f"line {error.lineno} of {Path(error.filename or '').name} is not Python 3 ({error.msg}); "
            "if it is Python 2, rewrite that line"
        )
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).is_relative_to(folder)]
    place = f"line {frames[-1].lineno} of {Path(frames[-1].filename).name}: " if frames else ""
    return f"{place}{type(error).__name__}: {error}".replace(str(folder), folder.name)


def main(folder: Path, output: Path) -> None:
    sys.pycache_prefix = str(output.parent)  # bytecode that came with the folder may be stale
    try:
        output.write_text(json.dumps(export(run_model(folder)), allow_nan=False))
    except Exception as error:
        sys.exit(" ".join(explain(error, folder).split()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
