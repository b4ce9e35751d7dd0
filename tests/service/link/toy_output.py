"""A MadEvent output of g g > t t~ in miniature, whose every table is in another order than sigmakin's."""

import itertools

import numpy as np

TOP_MASS = 172.5
FOLDER = "SubProcesses/P1_gg_ttx"
LIBRARY = "libmg5amc_gg_ttx_cpp.so"
HELICITIES = [row[::-1] for row in itertools.product((1, -1), repeat=4)]
COLOR_FLOWS = [[[503, 501], [502, 503], [502, 0], [0, 501]], [[501, 502], [502, 503], [501, 0], [0, 503]]]
DIAGRAMS = [4, 1, 2]  # of the u-, s- and t-channel configurations; diagram 3 has none
CHANNELS = [
    {"propagators": [{"legs": [0, 3], "pdg_id": 6}], "color_flows": [0]},
    {"propagators": [{"legs": [2, 3], "pdg_id": 21}], "color_flows": [0, 1]},
    {"propagators": [{"legs": [0, 2], "pdg_id": 6}], "color_flows": [1]},
]

_FILES = {
    "Cards/proc_card_mg5.dat": "set gauge unitary\nset zerowidth_tcha\\\nnnel F\ngenerate g g > t t~\n",
    "Cards/ident_card.dat": "cccc\nc  a comment\n\ndecay 6 mdl_WT\nmass 6 mdl_MT\nsminputs 3 aS\n",
    "Cards/param_card.dat": f"""\
BLOCK MASS
  5 4.7
  6 {TOP_MASS}
  15 1.777
  23 91.188
  25 125
BLOCK SMINPUTS
  1 132.507
  2 1.16639e-5
  3 0.118
BLOCK YUKAWA
  5 4.7
  6 173
  15 1.777
DECAY 6 0
DECAY 23 2.4
DECAY 24 2.0
DECAY 25 0.004
""",
    "Source/param_card.inc": "      MDL_WT = 0.000000D+00\n      MDL_MT = 1.725000D+02\n",
    "Source/run_card.inc": "      PB1 = 0.0D+00\n\n      SMALL_WIDTH_TREATMENT = 1.0D-06\n",
    f"{FOLDER}/fbridge.inc": "      SUBROUTINE FBRIDGESEQUENCE(PBRIDGE, MOMENTA, GS, RNDHEL, RNDCOL,\n"
    "     &  CHANID, IGRAPH, MES, SELHEL, SELCOL, HELONLY)\n",
    f"{FOLDER}/matrix1.f": "C     \nC     Process: g g > t t~\nC      WEIGHTED<=2 @1\nC     \n      END\n",
    f"{FOLDER}/auto_dsig1.f": "      DATA (NHEL(I,0),I=1,4) / 2, 2, 2, 2/\n"
    + "".join(
        f"      DATA (NHEL(I,{row:4}),I=1,4) /{str(values)[1:-1]}/\n"
        for row, values in enumerate(HELICITIES, 1)
    ),
    f"{FOLDER}/leshouche.inc": "      DATA (IDUP(I,1,1),I=1,4)/21,21,6,-6/\n"
    + "".join(
        f"      DATA (ICOLUP({side},I,{flow},1),I=1, 4)/{str(tags)[1:-1]}/\n"
        for flow, pairs in enumerate(COLOR_FLOWS, 1)
        for side, tags in enumerate(zip(*pairs, strict=True), 1)
    ),
    f"{FOLDER}/config_subproc_map.inc": "".join(
        f"      DATA (CONFSUB(I,{config}),I=1,1)/{diagram}/\n" for config, diagram in enumerate(DIAGRAMS, 1)
    ),
    f"{FOLDER}/coloramps.inc": """\
      DATA(ICOLAMP(I,1,1),I=1,2)/.TRUE.
     $ ,.FALSE./
      DATA(ICOLAMP(I,2,1),I=1,2)/.TRUE.,.TRUE./
      DATA(ICOLAMP(I,3,1),I=1,2)/.FALSE.,.TRUE./
""",
    f"{FOLDER}/configs.inc": "".join(
        f"C     DATA TPRID({branch},{config})/1/\n"
        f"      DATA (IFOREST(I,{branch},{config}),I=1,2)/{daughters}/\n"
        f"      DATA (SPROP(I,{branch},{config}),I=1,1)/{s_channel}/\n"
        f"      DATA TPRID({branch},{config})/{t_channel}/\n"
        for config, branch, daughters, s_channel, t_channel in [
            (1, -1, "1,4", 0, 6),
            (1, -2, "-1,3", 0, 21),
            (2, -1, "4,3", 21, 0),
            (3, -1, "1,3", 0, 6),
            (3, -2, "-1,4", 0, 21),
        ]
    )
    + "      DATA FAKE_ID/7/\n",
}


def write_output(root):
    for name, text in _FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def make_older(root):
    """As CUDACPP 1.00 and MadGraph 3.6.0 write it."""
    edit(root / FOLDER / "fbridge.inc", "IGRAPH, ", "")
    edit(root / FOLDER / "configs.inc", "      DATA FAKE_ID/7/\n", "")
    branches = (
        f"      ELSE IF(IPDG.EQ.{pdg})THEN\nC\n        GET_COLOR={color}\n" for pdg, color in [(6, 3), (7, 2)]
    )
    (root / FOLDER / "get_color.f").write_text("".join(branches))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def top_pairs(events, mass=TOP_MASS, seed=5):
    """Momenta in the centre-of-mass frame, at varied energies."""
    random = np.random.default_rng(seed)
    energy = random.uniform(200, 900, events)
    direction = random.normal(size=(events, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    momenta = np.zeros((events, 4, 4))
    momenta[:, :, 0] = energy[:, None]
    momenta[:, 0, 3], momenta[:, 1, 3] = energy, -energy
    momenta[:, 2, 1:] = direction * np.sqrt(energy**2 - mass**2)[:, None]
    momenta[:, 3, 1:] = -momenta[:, 2, 1:]
    return momenta


def analytic_me(momenta, gs, mass=TOP_MASS):
    """The textbook result, which holds at zero width."""
    s = 4 * momenta[:, 0, 0] ** 2
    tau1 = 2 * momenta[:, 0, 0] * (momenta[:, 2, 0] - momenta[:, 2, 3]) / s
    tau2, rho = 1 - tau1, 4 * mass**2 / s
    return gs**4 * (1 / (6 * tau1 * tau2) - 3 / 8) * (tau1**2 + tau2**2 + rho - rho**2 / (4 * tau1 * tau2))


def analytic_cross_section(energy, mass, alpha_s):
    """In pb: `analytic_me`, integrated over the angle."""
    rho = (2 * mass / energy) ** 2
    beta = np.sqrt(1 - rho)
    bracket = (1 + rho + rho**2 / 16) * np.log((1 + beta) / (1 - beta)) - beta * (7 / 4 + 31 * rho / 16)
    return 3.893793721e8 * np.pi * alpha_s**2 / (3 * energy**2) * bracket
