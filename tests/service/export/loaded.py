"""Calls an exported library through ctypes, knowing only what its header says."""

import ctypes
import re

import numpy as np

_MEMBER = re.compile(r"/\* \[event\]((?:\[\d+\])*).*?\*/\s+(?:const )?(int|double) \*(\w+);", re.DOTALL)
_TYPES = {"int": np.int32, "double": np.float64}


class Refused(Exception):
    def __init__(self, status, message, results=None):
        super().__init__(f"{status}: {message}")
        self.status, self.results = status, results


def _pointers(members, arrays):
    assert arrays.keys() <= members.keys()
    return (ctypes.c_void_p * len(members))(
        *(arrays[n].ctypes.data if n in arrays else None for n in members)
    )


class LoadedLibrary:
    def __init__(self, path, parameters=None):
        self.path, self._name = path, path.stem.removeprefix("lib")
        self._library, header = ctypes.CDLL(str(path)), path.with_suffix(".h").read_text()
        prefix = self._name.upper()
        self.sizes = {
            key.lower(): int(size) for key, size in re.findall(rf"#define {prefix}_(\w+) (\d+)", header)
        }
        self._statuses = re.findall(rf"{prefix}_(\w+) = \d+,", header)
        self.columns, self.results = (
            {
                name: (_TYPES[kind], tuple(map(int, re.findall(r"\d+", axes))))
                for axes, kind, name in _MEMBER.findall(
                    header.split(f"struct {self._name}_{part} {{")[1].split("\n}")[0]
                )
            }
            for part in ("columns", "results")
        )
        self.handle = ctypes.c_void_p()
        interface = re.search(r'_INTERFACE "(\w+)"', header)[1].encode()
        self.call(
            "open_as",
            interface,
            bytes(parameters or path.with_suffix(".parameters")),
            ctypes.byref(self.handle),
        )

    def text(self, function, *arguments):
        own = self._library[f"{self._name}_{function}"]
        own.restype = ctypes.c_char_p
        return own(*arguments).decode()

    def call(self, function, *arguments, results=None):
        plain = (
            each.ctypes.data_as(ctypes.c_void_p) if isinstance(each, np.ndarray) else each
            for each in arguments
        )
        if status := self._library[f"{self._name}_{function}"](*plain):
            raise Refused(self._statuses[status], self.text("message"), results)

    def sequence(self, momenta, wanted=("me",), **columns):
        events = len(momenta)
        given = {
            name: np.broadcast_to(value, (events, *self.columns[name][1])).astype(
                self.columns[name][0], order="C"
            )
            for name, value in columns.items()
        }
        results = {
            name: np.full((events, *self.results[name][1]), 7, self.results[name][0]) for name in wanted
        }
        pointers = _pointers(self.columns, given), _pointers(self.results, results)
        self.call("sequence", self.handle, events, np.ascontiguousarray(momenta), *pointers, results=results)
        return results

    def one_by_one(self, momenta, wanted=("me",), **columns):
        each = [
            self.sequence(
                momenta[[row]], wanted, **{name: np.asarray(own)[[row]] for name, own in columns.items()}
            )
            for row in range(len(momenta))
        ]
        return {name: np.concatenate([own[name] for own in each]) for name in wanted}
