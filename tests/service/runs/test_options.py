import pytest

from sigmakin_service.cli import main


@pytest.mark.parametrize("command", [["run", "script.mg5"], ["generate", "g g > t t~", "--energy", "500"]])
def test_too_few_events_to_train_on_are_named_by_their_option(command, capsys):
    assert main([*command, "--adapt-events", "4e3"]) != 0
    assert "--adapt-events is 4000" in capsys.readouterr().err
