"""Collects the constant data of a library: arrays as one block of bytes, and structures as C source."""

from collections.abc import Iterable

import numpy as np

DATA_FILE = "data.bin"
_ALIGNMENT = 64  # bytes: a cache line


class CData:
    """Whatever is added twice is stored once. Kernels for different processors share most of their tables."""

    def __init__(self) -> None:
        self.block = bytearray()
        self._offsets: dict[bytes, int] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._lines = [
            '#include "library.h"',
            # The assembler takes megabytes in an instant, where the compiler would parse each number.
            f'__asm__(".pushsection .rodata\\n.balign {_ALIGNMENT}\\n.globl data\\n.hidden data\\n'
            f'data: .incbin \\"{DATA_FILE}\\"\\n.popsection");',
        ]

    def offset(self, array: np.ndarray | bytes) -> int:
        """Where the array lies in the block."""
        content = array if isinstance(array, bytes) else array.tobytes()
        if content not in self._offsets:
            self._offsets[content] = len(self.block)
            self.block += content + bytes(-len(content) % _ALIGNMENT)
        return self._offsets[content]

    def array(self, type: str, items: Iterable[object]) -> str:
        """The name of a static array, which also serves as a pointer to its first item."""
        key = type, braces(items)
        if key not in self._names:
            self._names[key] = f"array{len(self._names)}"
            self.add(f"static {type} const {self._names[key]}[] = {key[1]};")
        return self._names[key]

    def add(self, line: str) -> None:
        self._lines.append(line)

    @property
    def source(self) -> str:
        return "\n".join(self._lines) + "\n"


def braces(items: Iterable[object]) -> str:
    """An initializer. A tuple becomes one within it."""
    return "{" + ", ".join(braces(item) if isinstance(item, tuple) else str(item) for item in items) + "}"


def string_literal(text: str) -> str:
    """Every character but a letter, a digit and a space is escaped, so that no text is ever read as C."""
    plain = (
        chr(byte) if bytes([byte]).isalnum() or byte == ord(" ") else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(plain)}"'
