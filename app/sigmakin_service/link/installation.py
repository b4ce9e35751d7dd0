"""Makes the executables of a MadEvent output load sigmakin's libraries, and undoes that.

A library of CUDACPP's name on LD_LIBRARY_PATH would not do. Where the linker writes DT_RPATH, as on RHEL and
its relatives, the loader looks in the output's lib/ first, and anywhere it falls back on CUDACPP's library
without a word. So our libraries have names of their own, and the executables ask for those names: they run on
sigmakin or do not start. The libraries lie in lib/, which goes into a gridpack, and `make clean` leaves them
alone, because it removes only lib*.so.
"""

import re
import shutil
import tempfile
from pathlib import Path

from sigmakin.errors import InputError

# Both have the same length, so that one can take the other's place inside an executable.
_CUDACPP_PREFIX, _OUR_PREFIX = "libmg5amc_", "sigmakin__"
_GPU_BACKENDS = ("cuda", "hip")

MODELS = Path("lib", f"{_OUR_PREFIX}models")

_FIRST_LINE = "# Added by `sigmakin link`. `sigmakin link --undo` removes it."
_LAST_LINE = "# End of what `sigmakin link` added."
_MAKEFILE_LINES = f"""
{_FIRST_LINE}
override CUDACPP_BACKENDLIB := :$(patsubst mg5amc_%,{_OUR_PREFIX}%.so,$(CUDACPP_BACKENDLIB))
ifeq ($(USEBUILDDIR),1)
override LDFLAGS += -Wl,-rpath,'$$ORIGIN/../$(LIBDIR)'
endif
{_LAST_LINE}
""".encode()
_ADDED = re.compile(rf"\r?\n{re.escape(_FIRST_LINE)}.*?{re.escape(_LAST_LINE)}\r?\n?".encode(), re.DOTALL)


def library_path(output: Path, cudacpp_name: str) -> Path:
    """Where the library belongs that stands in for the one of that name."""
    return output / "lib" / cudacpp_name.replace(_CUDACPP_PREFIX, _OUR_PREFIX, 1)


def check_makefiles(output: Path) -> None:
    for makefile in output.glob("SubProcesses/P*/makefile"):
        parts = [makefile, *makefile.parent.glob("cudacpp_overlay.mk")]
        if not any(b"-l$(CUDACPP_BACKENDLIB)" in part.read_bytes() for part in parts):
            raise InputError(
                f"{makefile} does not link MadEvent with -l$(CUDACPP_BACKENDLIB), so a rebuild would leave "
                "sigmakin out; write the output with CUDACPP 1.00.00 to 1.01.02"
            )


def install(output: Path) -> None:
    """The libraries must be at their `library_path`. Installing twice is the same as once."""
    for library in list(output.glob(f"lib/{_OUR_PREFIX}*_cpp.so")):
        for backend in _GPU_BACKENDS:
            _symlink(library.with_name(f"{library.name.removesuffix('cpp.so')}{backend}.so"), library.name)
    for folder in output.glob("lib/build.*/"):  # executables built with USEBUILDDIR=1 look only there
        for library in output.glob(f"lib/{_OUR_PREFIX}*.so"):
            _symlink(folder / library.name, f"../{library.name}")
    for makefile in _makefiles(output):
        _rewrite(makefile, _ADDED.sub(b"", makefile.read_bytes()) + _MAKEFILE_LINES)
    _rename_libraries(output, _CUDACPP_PREFIX, _OUR_PREFIX)


def uninstall(output: Path) -> bool:
    """Whether there was anything to undo."""
    changes = [_rewrite(makefile, _ADDED.sub(b"", makefile.read_bytes())) for makefile in _makefiles(output)]
    changes.append(_rename_libraries(output, _OUR_PREFIX, _CUDACPP_PREFIX))
    libraries = [*output.glob(f"lib/build.*/{_OUR_PREFIX}*.so"), *output.glob(f"lib/{_OUR_PREFIX}*.so")]
    for library in libraries:
        library.unlink()
    if (output / MODELS).exists():
        shutil.rmtree(output / MODELS)
    return any(changes) or bool(libraries)


def _makefiles(output: Path) -> set[Path]:
    """As a rule one file, to which every subprocess folder has a symbolic link."""
    return {path.resolve() for path in output.glob("SubProcesses/P*/makefile")}


def _rename_libraries(output: Path, old_prefix: str, new_prefix: str) -> bool:
    """Executables that are already built. A gridpack has too few of its sources to build them again."""
    name = re.compile(rf"{old_prefix}(?!common_)(?=[^\0/]+_(?:cpp|cuda|hip)\.so\0)".encode())
    paths = [*output.glob("SubProcesses/P*/madevent*"), *output.glob("SubProcesses/P*/build.*/madevent*")]
    changes = [
        _rewrite(path, name.sub(new_prefix.encode(), path.read_bytes()))
        for path in paths
        if path.is_file() and not path.is_symlink()
    ]
    return any(changes)


def _rewrite(path: Path, content: bytes) -> bool:
    """Whole or not at all, and with the old mode and time, so that neither a running job nor make notices."""
    if content == path.read_bytes():
        return False
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        shutil.copystat(path, draft)
        draft.replace(path)
    return True


def _symlink(path: Path, target: str) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)
