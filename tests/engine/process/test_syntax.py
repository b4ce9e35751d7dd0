import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sigmakin.errors import ProcessError
from sigmakin.model.catalog import load_model
from sigmakin.process.syntax import ALL_ORDERS, parse_process, process_number


def parse(text, **labels):
    return parse_process(text, load_model("sm", None), labels)


@pytest.mark.parametrize(
    ("canonical", "spelling"),
    [
        ("g g > t t~", "generate G\tg>T t~ @1"),
        ("g g > t t~", " 21 21>6 -6 # top pairs\n"),
        ("p p > j j j", "2p > 3J"),
        ("e+ e- > a | z > mu+ mu-", "e+ e->Z|a>mu+ mu-"),
        ("e+ e- > mu+ mu- / h z $$ a", "e+ e- > mu+ mu-$ $a/z h"),
        ("p p > e+ e- j / h $ e+ mu+ z $$ a", "p p > e+ e- j $Z l+ $$a /h"),
        ("u u~ > t t~ / z QCD<=2 QED<=2", "u u~ > t t~ ew = 2 /z @2 qcd<=2"),
        ("u u~ > t t~ QCD^2==2 QED^2<=2", "u u~ > t t~ aEW=1 aS==1"),
        ("u u~ > w+{0} w-{T}", "u u~ > W+{0}W-{+,-}"),
        ("e+{R} e-{L} > t{R} t~", "e+{+} e-{-1} > t{r} t~"),
        ("g g > t t~, (t > b w+, w+ > l+ vl), t~ > b~ w-", "g g>t t~,(t>b w+,w+>l+ vl),(t~>b~ w-) @0"),
        (
            "g g > t t~, t > b e+ ve / h, t~ > b~ w- QED<=1",
            "g g > t t~, (t > b e+ ve) / h, (t~ > b~ w-) QED=1",
        ),
    ],
)
def test_every_spelling_gives_the_same_process(canonical, spelling):
    assert parse(spelling).text == canonical
    assert parse(spelling) == parse(canonical)


def test_the_process_number():
    numbers = map(process_number, ["p p > z @ 12 QED=1", "p p > z, z > l+ l- @0", "p p > z # @3"])
    assert list(numbers) == [12, 0, None]
    with pytest.raises(ProcessError, match="digits"):
        process_number("p p > z @12345678901")


def test_legs_and_exclusions():
    process = parse("p g > z{T} w+{0} l- / w+ a $$ t~")
    assert [leg.pdg_ids for leg in process.initial] == [(21, 2, 4, 1, 3, -2, -4, -1, -3), (21,)]
    assert process.final == (((23,), (1, -1)), ((24,), (0,)), ((11, 13), None))
    assert (process.forbidden, process.forbidden_s_channels) == ({24, -24, 22}, {-6})
    assert parse("u u~ > w+ w- | h > e+ ve e- ve~").required_s_channels == ((25,), (24, -24))


@pytest.mark.parametrize(
    ("orders", "amplitude", "squared"),
    [
        ("", [], []),
        ("QED=2", [("QED", "<=", 2)], []),
        ("QED==2", [("QED", "==", 2)], []),
        ("QED>0 QED<=2", [("QED", "<=", 2), ("QED", ">", 0)], []),
        ("WEIGHTED=4", [("WEIGHTED", "<=", 4)], []),
        ("QED^2==2", [("QED", "<=", 2)], [("QED", "==", 2)]),
        ("QED^2=2 QCD=1", [("QCD", "<=", 1)], [("QED", "<=", 2)]),
        ("QED^2>2", [], [("QED", ">", 2)]),
        ("aS=1", [("QCD", "<=", 2)], [("QCD", "<=", 2)]),
    ],
)
def test_orders_mean_what_they_do_in_madgraph(orders, amplitude, squared):
    process = parse(f"u u~ > t t~ {orders}")
    assert (list(process.amplitude_orders), list(process.squared_orders)) == (amplitude, squared)


def test_a_lone_decay_keeps_all_orders_and_a_chained_one_the_lowest():
    process = parse("t > b w+, w+ > e+ ve")
    assert (process.amplitude_orders, process.decays[0].amplitude_orders) == ((ALL_ORDERS,), ())


def test_decays_nest():
    top, antitop = parse("g g > t t~ QED=0, (t > b w+, w+ > e+ ve QED=1), t~ > b~ w-").decays
    assert (top.initial[0].pdg_ids, antitop.initial[0].pdg_ids, antitop.decays) == ((6,), (-6,), ())
    assert [(w.text, w.amplitude_orders) for w in top.decays] == [("w+ > e+ ve QED<=1", (("QED", "<=", 1),))]


def test_user_labels():
    process = parse("Q p > q lep", q=["U", "1", "u"], p=["g"], LEP=["l+", "ta+"])
    assert process.text == "q p > q lep"
    assert [leg.pdg_ids for leg in process.initial + process.final] == [
        (2, 1),
        (21,),
        (2, 1),
        (-11, -13, -15),
    ]


def test_names_and_orders_of_a_ufo():
    toy = load_model("toy", Path(__file__).parents[2] / "data" / "models")
    assert parse_process("G G > Phi > 2chi np=1", toy).text == "g g > phi > chi chi NP<=1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p p > t t~ [QCD]", "NLO"),
        ("g g > h [noborn=QCD]", "loop"),
        ("add process p p > z", "add process"),
        ("p p > z --diagram_filter", "options"),
        ("p p > !a! j", "tagged"),
        ("", "expected a process"),
        ("g g t t~", "initial > final"),
        ("g g >", "initial > final"),
        ("g g g > g", "3 initial"),
        ("z > z", "at least three"),
        ("g g > t tbar", "no particle or label 'tbar'"),
        ("g g > 6 -7", "'-7'"),
        ("g g > 12j", "one digit"),
        ("g g / z > t t~", "must follow"),
        ("g g > t t~ /", "expected particle names"),
        ("g g > t t~ NP=1", "no coupling order 'NP'; it has QCD, QED"),
        ("g g > t t~ QED>=1", "takes =, <=, == or >"),
        ("g g > t t~ QED^2==-1", "negative"),
        ("g g > t t~ QED=1.5", "cannot read 'QED=1.5'"),
        ("g g > t t~ QED=1 QED=2", "twice"),
        ("p p > l+ > e+ a", "ambiguous as a required"),
        ("g g > t{T} t~", "only a vector"),
        ("g g > g{0} g", "only a massive vector"),
        ("g g > h{L} g", "scalar"),
        ("g g > z{A} g", "auxiliary"),
        ("g g > z{T g", "cannot read"),
        ("u u~ > z{T} z", "overlapping"),
        ("g g > t t~, t > b w+, w+ > e+ ve", "matches no final particle"),
        ("g g > t t~, (t > b w+", "no matching"),
        ("g g > t t~, t > b w+)", r"unexpected '\)'"),
        ("g g > t t~, (t > b w+, w+ > e+ ve) QED=2", "MadGraph ignores it"),
        ("g g > t t~, t t~ > b w+", "one particle"),
        ("g g > t t~ QED^2==0, t > b w+", "squared"),
        ("g g > t t~, t > b w+ @1 QED==1", "overall"),
        ("g g > t t~ @1 QED=1, t > b w+", "cannot read"),
        ("g g > t t~" + ", (t > t g" * 10 + ")" * 10, "nested more than"),
        ("g g >" + " g" * 500, "the limit is 1,000"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_name_their_cause(text, message):
    with pytest.raises(ProcessError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"Z": ["u"]}, "is a particle"),
        ({"2q": ["u"]}, "must be a letter"),
        ({"q": []}, "list of 1 to"),
        ({"q": "ud"}, "list of 1 to"),
        ({"q": ["u"] * 257}, "list of 1 to"),
        ({"q": ["up"]}, "'up'"),
        ({"q": ["u"], "Q": ["d"]}, "letter case"),
        ({f"q{n}": ["u"] for n in range(65)}, "the limit is 64"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ProcessError, match=message):
        parse("g g > t t~", **labels)


SEEDS = ["p p > z | a > 2l+ l-{L} / h $$ t QED^2==2 QCD=1", "g g > t t~ , ( t > b w+{0} , w+ > j j ) @1"]
PIECES = st.sampled_from([*" ".join(SEEDS).split(), *"{}$^=<>-@(),", "", "aS", "-11", "9" * 50, "²", "İ"])


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(SEEDS), st.lists(st.tuples(st.integers(0, 99), PIECES | st.text(max_size=3)), max_size=4)
)
def test_any_text_is_refused_or_has_a_canonical_spelling(seed, edits):
    words = seed.split()
    for position, piece in edits:
        words[position % len(words)] = piece
    process = None
    with contextlib.suppress(ProcessError):
        process = parse(" ".join(words))
    assert process is None or parse(process.text) == process


def test_the_label_all_is_every_particle():
    model = load_model("sm")
    decay = parse_process("e+ e- > z h, h > ALL all", model).decays[0]
    assert decay.text == "h > all all"
    assert sorted(decay.final[0].pdg_ids) == sorted(model.interactions.particles)
    assert parse_process("h > all all", model, {"all": ["b", "b~"]}).final[0].pdg_ids == (5, -5)
