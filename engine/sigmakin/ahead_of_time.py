"""Fills the disk cache before a bridge is made. No device is touched."""

from collections.abc import Collection

from sigmakin import cache
from sigmakin.backends.interface import Target
from sigmakin.backends.library import compile_module, module_key
from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.store import CHANNEL_LISTS, Products
from sigmakin.runtime.code import first_parts
from sigmakin.runtime.kernels.module import batch_kernels
from sigmakin.runtime.recipes import Action, Recipe, needed_parts

USUAL_PARTS = needed_parts(Recipe(Action.UNWEIGHT, frozenset()))  # for `sequence` and `unweight`
CHANNEL_PARTS = needed_parts(Recipe(Action.UNWEIGHT, frozenset({"channel"})))  # and for channels
GENERATION_PARTS = USUAL_PARTS | {CHANNEL_LISTS}


def precompile(
    resolved: Resolved, target: Target, parts: Collection[str] = USUAL_PARTS, cores: int | None = None
) -> None:
    """Compile what every bridge needs, and `parts`: the names of observables, and "channels".

    A large process is compiled on so many cores, by default on all that are available.
    """
    products, wanted = Products(resolved, target), {*first_parts(resolved), *parts}
    products.prepare(wanted, cores)
    structure = products.structure()
    compile_module(target, batch_kernels, structure.legs, structure.incoming)
    for part in sorted(wanted):
        if part == CHANNEL_LISTS:
            products.diagrams()
        else:
            products.kernels(part)


def is_compiled(resolved: Resolved, target: Target, parts: Collection[str] = USUAL_PARTS) -> bool:
    products = Products(resolved, target)
    if not products.has() or not all(map(products.has, {*first_parts(resolved), *parts})):
        return False
    structure = products.structure()
    return cache.read(module_key(target, batch_kernels, structure.legs, structure.incoming)) is not None
