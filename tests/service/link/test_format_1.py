"""Libraries of format 1 are in users' hands. This file spells out their side, so do not change it."""

import json
import os
import socket
import struct
import subprocess
import sys

import numpy as np
import pytest

from service.link import toy_output as toy

EVENTS = 3  # odd, so that an array of int32 needs padding
MOMENTA = toy.top_pairs(EVENTS)
GS = np.array([1.0, 1.1, 1.2])
SPEC = {
    "process": "g g > t t~", "model": "sm", "param_card": None, "parameters": {"MT": toy.TOP_MASS, "WT": 0.0},
    "precision": "double", "zero_tchannel_width": False, "numbering": None, "labels": {},
}  # fmt: skip
UMAMI = {"interface": "umami", "spec": SPEC, "metadata": [0, 4, 3, 16, 2]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return toy.write_output(tmp_path_factory.mktemp("format") / "toy.mad") / toy.FOLDER


@pytest.fixture(scope="module")
def control(folder):
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-P", "-m", "sigmakin_service.link.companion"]
    environment = os.environ | {"SIGMAKIN_URL": "", "SIGMAKIN_BACKEND": "cpu"}
    with (
        subprocess.Popen(command, stdin=theirs, cwd=folder, env=environment, stdout=subprocess.DEVNULL),
        ours,
    ):
        theirs.close()
        yield ours


@pytest.fixture
def channel(control):
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as replies:
        with theirs:
            socket.send_fds(control, [b"\0"], [theirs.fileno()])

        def exchange(*items):
            frame = b"".join(item + bytes(-len(item) % 8) for item in items)
            ours.sendall(struct.pack("q", len(frame)) + frame)
            (length,) = struct.unpack("q", replies.read(8))
            return replies.read(length) if length >= 0 else replies.read(-length).decode()

        yield exchange


def greet(channel, description, argument):
    text = json.dumps({"format": 1, "models": None} | description).encode()
    return channel(struct.pack("2q", len(text), len(argument)), text, argument)


NUMBERING = {"helicities": toy.HELICITIES, "color_flows": toy.COLOR_FLOWS, "channels": toy.CHANNELS}
OF_MADEVENT = {
    "pdg_ids": [21, 21, 6, -6],
    "diagrams": toy.DIAGRAMS,
    "spec": {
        "process": "g g > t t~ WEIGHTED<=2", "numbering": NUMBERING, "model": "sm", "param_card": "",
        "zero_tchannel_width": False, "parameters": {}, "precision": "double",
    },
}  # fmt: skip
OF_A_PROCESS = {"pdg_ids": [21, 21, 6, -6], "diagrams": [1, 2, 3], "spec": SPEC}


@pytest.mark.parametrize("linked", [{"madevent": {"P1_gg_ttx": OF_MADEVENT}}, {"subprocess": OF_A_PROCESS}])
def test_fbridge(channel, linked):
    greeting = greet(channel, {"interface": "fbridge"} | linked, struct.pack("3i", EVENTS, 4, 4))
    assert greeting == struct.pack("2i", 16, 16)
    first = np.zeros(EVENTS).tobytes()
    arrays = MOMENTA.tobytes(), GS.tobytes(), first, first, struct.pack("3i", 0, 0, 0)
    reply = struct.unpack("3d3i4x3i4x", channel(struct.pack("2i", 0, 1), *arrays))
    np.testing.assert_allclose(reply[:3], toy.analytic_me(MOMENTA, GS), rtol=1e-11)
    assert reply[3:] == (1,) * 6


def test_umami(channel):
    assert greet(channel, UMAMI, b"") == struct.pack("4d", 0, 0, toy.TOP_MASS, toy.TOP_MASS)
    keys = struct.pack("3q", EVENTS, 3, 2), struct.pack("3i", 0, 1, 4), struct.pack("2i", 3, 0)
    arrays = MOMENTA.T.tobytes(), (GS**2 / (4 * np.pi)).tobytes(), np.zeros(EVENTS).tobytes()
    reply = struct.unpack("3i4x3d", channel(*keys, *arrays))
    assert reply[:3] == (0, 0, 0)
    np.testing.assert_allclose(reply[3:], toy.analytic_me(MOMENTA, GS), rtol=1e-11)

    # Such a library sends no array for a key that it does not know.
    keys = struct.pack("3q", EVENTS, 2, 1), struct.pack("2i", 0, 6), struct.pack("i", 0)
    assert "run sigmakin link again" in channel(*keys, arrays[0])


def test_a_later_format_is_refused(channel):
    assert "later version" in greet(channel, UMAMI | {"format": 1000}, b"")
