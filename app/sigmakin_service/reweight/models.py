"""Finds the models of a reweighting, here or on a service, and carries a card from one model to another."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from sigmakin.api.protocol import BridgeLike
from sigmakin.api.spec import BridgeSpec
from sigmakin.compiler.resolution import Resolved, resolve
from sigmakin.model.catalog import Model, list_models, load_model
from sigmakin.model.complex_masses import FIXED
from sigmakin.model.inputs import AUTO
from sigmakin.model.slha import read_card
from sigmakin.model.source import CardKey
from sigmakin_service.madgraph.param_settings import DescribedModel, card_names
from sigmakin_service.reweight.hypothesis import Hypothesis, OpenProcess

if TYPE_CHECKING:
    from sigmakin_service.client.client import Client


class Models:
    """A model is taken from the first of `folders` that has it. With a `client`, none need have it."""

    def __init__(
        self, folders: Sequence[Path | None], width_scheme: str, client: "Client | None" = None
    ) -> None:
        self._folders, self.width_scheme, self._client = list(folders), width_scheme, client

    def named(self, path: str) -> str:
        """The name of a model that a card may give by its path. The path counts if it exists here."""
        folder, _, name = path.rpartition("/")
        if folder and (parent := Path(folder).expanduser()).is_dir() and name in list_models(parent):
            self._folders.insert(0, parent)
        return name

    def folder(self, name: str) -> Path | None:
        return next((each for each in self._folders if name in list_models(each)), self._folders[-1])

    def is_here(self, name: str) -> bool:
        return name in list_models(self.folder(name))

    def load(self, name: str) -> Model:
        return load_model(name, self.folder(name), self.width_scheme)

    def opener(self, open_resolved: Callable[[Resolved], BridgeLike]) -> OpenProcess:
        """For bridges of the models that are here."""

        def open_bridge(process: str, **fields: Any) -> BridgeLike:
            return open_resolved(resolve(BridgeSpec(process, **fields), self.folder(fields["model"])))

        return open_bridge

    def vocabulary(self, name: str) -> Model:
        """A model in which to look up particles. Nearly all name those of the Standard Model alike."""
        return self.load(name) if self.is_here(name) else load_model()

    def described(self, name: str) -> DescribedModel:
        """A service describes a model with fixed widths, whose free parameters are others."""
        if self._client and self.width_scheme == FIXED and not self.is_here(name):
            return _ServedModel(self._client, name)
        return self.load(name)

    def card_for(self, name: str, old: Hypothesis) -> str | None:
        """The old parameters, as a card of the model `name`."""
        if name == old.model:
            return old.param_card
        return _carried_over(old.param_card, self.described(old.model), self.described(name))


@dataclass(frozen=True)
class _ServedModel:
    client: "Client"
    name: str

    def describe(self) -> dict[str, Any]:
        return self._description

    @functools.cached_property
    def _description(self) -> dict[str, Any]:
        return self.client.request("GET", f"/v1/models/{quote(self.name, safe='')}").json()


def _carried_over(card: str | None, old_model: DescribedModel, new_model: DescribedModel) -> str:
    """A card for the new model, with all that the old model's card says of it.

    Masses and widths go by the particle, and other parameters by name. Their places in a card would not do:
    SMINPUTS 1 is 1/α in one model, and the W's mass in the next. A parameter that is new to the card is left
    out, unless its default is zero, as that of a coupling which is switched off.
    """
    old, new = old_model.describe(), new_model.describe()
    old_names = card_names(old["parameters"])
    entries = _entries(card, old)
    by_name = {name.lower(): entries[key] for key, name in old_names.items() if key in entries}
    by_particle = {
        particle[quantity]: entries[block, (particle["pdg_id"],)]
        for particle in new["particles"]
        for quantity, block in (("mass", "MASS"), ("width", "DECAY"))
        if (block, (particle["pdg_id"],)) in entries
    }
    lines = ["BLOCK MASS"]  # a card must not be empty
    for (key, name), parameter in zip(card_names(new["parameters"]).items(), new["parameters"], strict=True):
        value = by_particle.get(name) or by_name.get(name.lower())
        if value is None and key not in old_names:
            value = entries.get(key)
        # Another name at the same place may be this parameter's earlier one, so its value must not be lost.
        if value is None and parameter["default"] == 0 and _is_zero(entries.get(key, "0")):
            value = "0"
        if value is not None:
            opening = "DECAY" if key[0] == "DECAY" else f"BLOCK {key[0]}\n"
            lines.append(" ".join([opening, *map(str, key[1]), value]))
    return "\n".join([*lines, ""])


def _entries(card: str | None, model: dict[str, Any]) -> dict[CardKey, str]:
    """The values as the card spells them, or the model's defaults without a card."""
    if card is not None:
        return {key: entries[-1].text for key, entries in read_card(card, {}).items()}
    defaults = (AUTO if each["default"] is None else repr(each["default"]) for each in model["parameters"])
    return dict(zip(card_names(model["parameters"]), defaults, strict=True))


def _is_zero(number: str) -> bool:
    return not number.lower().replace("d", "e").partition("e")[0].strip("+-0.")
