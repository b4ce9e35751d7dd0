import dataclasses
import re

import pytest

import sigmakin
from service.export.loaded import LoadedLibrary, Refused
from sigmakin.compiler.store import Products
from sigmakin.errors import ModelError, ParameterError
from sigmakin.process.rules import Trait
from sigmakin_service.cli import main
from sigmakin_service.export.parameter_file import Description
from support import assert_close, random_events, resolve


def rewrite(library, path, *options):
    return main(["export", "--parameters-for", str(library.path), "-o", str(path), *map(str, options)])


def test_another_card_needs_no_compiling(mixed, mixed_bridge, mixed_events, tmp_path, monkeypatch):
    spec = mixed_bridge.resolved.spec
    changed = {"MZ": 95.0, "aEWM1": 127.0, "aS": 0.13}
    other = sigmakin.Bridge(spec.process, labels=spec.labels, parameters=changed, backend="cpu")
    carded = resolve("u u~ > z g", parameters={"MZ": 95.0, "aEWM1": 127.0})
    (tmp_path / "card.dat").write_text(carded.model.card(carded.point))
    with monkeypatch.context() as patch:
        patch.delattr(Products, "__init__")
        patch.setenv("CC", "no-compiler")
        assert (
            rewrite(mixed, tmp_path / "new", "--param-card", tmp_path / "card.dat", "--set", "aS=0.13") == 0
        )
    library, momenta = LoadedLibrary(mixed.path, tmp_path / "new"), random_events(other, 21)
    subprocess = mixed_events[1]["subprocess"]
    expected = other.sequence(momenta, subprocess=subprocess, outputs=["flow_me"])
    results = library.sequence(momenta, ["me", "flow_me"], subprocess=subprocess)
    assert_close(results["me"], expected.me)
    assert_close(results["flow_me"], expected.flow_me)
    with pytest.raises(Refused, match="OFF_SHELL"):  # the first point is still open, with its own masses
        mixed.sequence(momenta, subprocess=subprocess)


def test_complex_masses_follow_the_widths_of_the_file(tmp_path, capsys):
    process, path = "e+ e- > mu+ mu-", tmp_path / "libee.so"
    options = ["--width-scheme", "complex_mass", "--set", "mw=79", "--only", "me", "--simd-bits", "128"]
    assert main(["export", process, *options, "-o", str(path)]) == 0
    library = LoadedLibrary(path)
    for more, parameters in (([], {"MW": 79, "WW": 9}), (["--set", "MW=81"], {"MW": 81, "WW": 9})):
        assert rewrite(library, tmp_path / "wide", "--set", "WW=9", *more) == 0
        bridge = sigmakin.Bridge(process, width_scheme="complex_mass", parameters=parameters, backend="cpu")
        momenta = random_events(bridge, 3, energy=100.0)
        assert_close(
            LoadedLibrary(path, tmp_path / "wide").sequence(momenta)["me"], bridge.sequence(momenta).me
        )
    assert rewrite(library, tmp_path / "wide", "--width-scheme", "fixed") == 2
    assert "--width-scheme is fixed" in capsys.readouterr().err


def test_without_options_the_file_is_written_again(tops, tmp_path):
    assert rewrite(tops, tmp_path / "same") == 0
    assert (tmp_path / "same").read_bytes() == tops.path.with_suffix(".parameters").read_bytes()


def test_line_ends_and_a_byte_order_mark_make_no_difference(tops, tops_bridge, tmp_path):
    text = tops.path.with_suffix(".parameters").read_bytes()
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n").rstrip())
    momenta = random_events(tops_bridge, 1)
    assert LoadedLibrary(tops.path, tmp_path / "saved").sequence(momenta) == tops.sequence(momenta)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace(b"MT = 173.0", b"MT = 172.5"), "has been edited"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text[:30], "cut short"),
        (lambda text: text.replace(b"parameters 1", b"parameters 2"), "is not of format 1"),
        (lambda text: b"", "is not a parameter file"),
        (lambda text: b"Block mass\n 6 1.73e2\n", "is not a parameter file"),
    ],
)
def test_a_damaged_file_is_refused(tops, tmp_path, change, cause):
    (tmp_path / "damaged").write_bytes(change(tops.path.with_suffix(".parameters").read_bytes()))
    with pytest.raises(Refused, match=f"BAD_FILE: .*damaged .*{cause}"):
        LoadedLibrary(tops.path, tmp_path / "damaged")


def test_other_files_are_refused(tops, mixed, tmp_path):
    with pytest.raises(Refused, match=r"BAD_FILE: .* was written for another library"):
        LoadedLibrary(tops.path, mixed.path.with_suffix(".parameters"))
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(Refused, match="BAD_FILE: cannot read"):
            LoadedLibrary(tops.path, path)


def test_a_point_for_which_the_kernels_do_not_hold_is_refused(tops):
    description, resolved = Description.read(tops.path), resolve("g g > t t~ g")
    traits = resolved.source.traits
    for wanted, trait in (
        ("constant", lambda own: own.constant),
        ("imaginary", lambda own: own.phase == 1j and not own.constant),
    ):
        name = next(name for name, powers in traits.items() if any(map(trait, powers.values())))
        general = {**traits, name: dict.fromkeys(traits[name], Trait(None, None))}
        special = dataclasses.replace(resolved, source=dataclasses.replace(resolved.source, traits=general))
        with pytest.raises(ParameterError, match=f"take the coupling {re.escape(name)} to be {wanted}"):
            description.parameter_file(special)


def test_a_model_is_known_by_its_formulas_where_its_digest_has_changed(mixed, mixed_bridge):
    description = dataclasses.replace(Description.read(mixed.path), model_digest="of another version")
    assert (
        description.parameter_file(mixed_bridge.resolved)
        == mixed.path.with_suffix(".parameters").read_bytes()
    )
    with pytest.raises(ModelError, match="not the one that the library was built with"):
        description.parameter_file(resolve("u u~ > z g", model="sm-no_b_mass"))
    description.generic[-1][1][-1] *= 1 + 1e-6
    with pytest.raises(ModelError, match="not the one that the library was built with"):
        description.parameter_file(mixed_bridge.resolved)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--precision", "single"], "--precision is fixed when a library is built"),
        (["--width-scheme", "complex_mass"], "--width-scheme is fixed"),
        (["--only", "me"], "--only is fixed"),
        (["--define", "q=u d"], "--define is fixed"),
        (["--set", "MQ=1"], "MQ"),
    ],
)
def test_settings_that_cannot_apply_are_refused(tops, tmp_path, capsys, options, cause):
    assert rewrite(tops, tmp_path / "new", *options) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_library_is_not_overwritten_and_must_be_one(tops, capsys):
    assert rewrite(tops, tops.path) == 2
    assert "exists and is another kind of file" in capsys.readouterr().err
    assert main(["export", "--parameters-for", __file__, "-o", "unused"]) == 2
    assert "is not a library that `sigmakin export` has built" in capsys.readouterr().err
