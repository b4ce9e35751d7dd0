"""The service compiles what a request needs, no more, and only in its capped child."""

import pytest

from sigmakin.runtime import code
from sigmakin_service import Client
from sigmakin_service.server.compiler import Compiler

PROTONS = [{"particle": "p", "energy": 1000, "pdf": "toy"}] * 2
JETS = {"beams": PROTONS, "cuts": {"run_card": {"ptj": 30, "etaj": 3, "drjj": 0.4}}, "seed": 1}


@pytest.fixture
def compiled(monkeypatch):
    """The parts that went to the service's compiler. No bridge finds any loaded."""
    parts, compile_parts = set(), Compiler.compile

    async def recording(self, resolved, target, wanted):
        parts.update(wanted)
        await compile_parts(self, resolved, target, wanted)

    monkeypatch.setattr(Compiler, "compile", recording)
    monkeypatch.setattr(code, "_shared", {})
    return parts


def test_channels_and_diagrams_are_compiled_when_the_set_up_asks_for_them(stock_server, compiled):
    with stock_server() as url:
        bridge = Client(url).bridge("u u~ > z g g")
        assert bridge.generate(events=500, scales={"dynamical": 3}, **JETS).summary.accepted
        assert not compiled & {"channels", "diagrams"}
        assert bridge.generate(events=500, scales={"dynamical": -1}, **JETS).summary.accepted
        assert compiled >= {"channels", "diagrams"}
