"""The Python process that a linked library starts. Each handle has a socket and a thread.

Standard input is the control socket. It brings each new handle's socket, and ends with the generator.
"""

import json
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress

import numpy as np

from sigmakin.errors import InputError, SigmakinError
from sigmakin_service.link import frames
from sigmakin_service.link.bridges import SharedBridges
from sigmakin_service.link.fbridge import FortranBridge
from sigmakin_service.link.library import FORMAT
from sigmakin_service.link.umami import UmamiHandle

_INTERFACES: dict[str, type[FortranBridge | UmamiHandle]] = {"fbridge": FortranBridge, "umami": UmamiHandle}


class Companion:
    def __init__(self) -> None:
        self._bridges = SharedBridges()
        self._counted: list[FortranBridge] = []  # their counters end the log of a run that did not fail

    def serve(self, control: socket.socket) -> None:
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            connection = socket.socket(fileno=descriptors[0])
            threading.Thread(target=self._converse, args=(connection,), daemon=True).start()
        for bridge in dict.fromkeys(handle.bridge for handle in self._counted):
            print(f"sigmakin counters for {bridge.process}\n{bridge.counters.table()}", flush=True)

    def _converse(self, connection: socket.socket) -> None:
        with connection, suppress(EOFError, ConnectionError):
            try:
                handle = self._open(frames.receive(connection))
                frames.reply(connection, handle.greeting())
                while True:
                    frames.reply(connection, handle.answer(frames.receive(connection)))
            except EOFError:
                return
            except Exception as error:  # the generator waits for an answer, whatever went wrong
                self._counted.clear()
                known = isinstance(error, SigmakinError)
                frames.refuse(connection, str(error) if known else traceback.format_exc())

    def _open(self, request: frames.Frame) -> FortranBridge | UmamiHandle:
        text, argument = (
            request.take(np.uint8, size).tobytes() for size in request.take(np.int64, 2).tolist()
        )
        description = json.loads(text)
        if description["format"] > FORMAT:
            raise InputError("this library comes from a later version of sigmakin; upgrade, or link again")
        handle = _INTERFACES[description["interface"]](self._bridges, description, argument)
        if isinstance(handle, FortranBridge):
            self._counted.append(handle)
        return handle


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # what Ctrl-C means is for the generator to decide
    Companion().serve(socket.socket(fileno=sys.stdin.fileno()))
    os._exit(0)  # the generator is waiting, and threads may be in the middle of work that nobody wants
