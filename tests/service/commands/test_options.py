import argparse

import numpy as np
import pytest

import sigmakin
from sigmakin.errors import ParameterError
from sigmakin_service.commands.options import add_process_options, bridge_spec


def spec_of(*words, **defaults):
    parser = argparse.ArgumentParser()
    add_process_options(parser, **defaults)
    return bridge_spec("h > b b~", parser.parse_args(words))


def test_auto_is_the_same_on_the_command_line_and_through_the_client(client):
    spec = spec_of("--set", "MH=400", "--set", "WH = auto")
    assert spec.parameters == {"MH": 400, "WH": "Auto"}
    remote = client.bridge(spec.process, parameters={"MH": np.float32(400), "WH": "Auto"})
    assert remote.id == sigmakin.resolve(spec).id
    with pytest.raises(ParameterError, match="only a width can be Auto"):
        client.bridge(spec.process, parameters={"MH": "Auto"})


def test_a_command_chooses_its_default_for_t_channel_widths():
    assert not spec_of().zero_tchannel_width
    assert spec_of(zero_tchannel_width=True).zero_tchannel_width
    assert not spec_of("--no-zero-tchannel-width", zero_tchannel_width=True).zero_tchannel_width
