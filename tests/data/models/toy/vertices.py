import couplings as C
import lorentz as L
import particles as P
from object_library import Vertex, all_vertices


def vertex(particles, color, *terms):
    Vertex(
        name=f"V_{len(all_vertices) + 1}",
        particles=particles,
        color=[color],
        lorentz=[structure for structure, _ in terms],
        couplings={(0, index): coupling for index, (_, coupling) in enumerate(terms)},
    )


vertex([P.positron, P.electron, P.a], "1", (L.FFV, C.ELECTRON), (L.DIPOLE, C.DIPOLE))
vertex([P.ubar, P.u, P.a], "Identity(1,2)", (L.FFV, C.UP))
vertex([P.ubar, P.u, P.g], "T(3,2,1)", (L.FFV, C.STRONG))
vertex([P.positron, P.electron, P.phi], "1", (L.FFSL, C.YUKAWA), (L.FFSR, C.YUKAWA))
vertex([P.chi, P.chi, P.phi], "1", (L.FFSL, C.CHI_LEFT), (L.FFSR, C.CHI_RIGHT))
vertex([P.positron, P.electron, P.ubar, P.u], "Identity(3,4)", (L.FFFF, C.FOUR))
vertex([P.phi] * 5, "1", (L.SSSSS, C.FIVE))
vertex([P.a, P.a, P.phi], "1", (L.ODD, C.ODD))
vertex([P.g, P.g, P.phi], "Identity(1,2)", (L.EVEN, C.GLUE))
vertex([P.phi, P.phi, P.graviton], "1", (L.SST, C.GRAVITY))
vertex([P.sixbar, P.six, P.phi], "Identity(1,2)", (L.SSS, C.YUKAWA))
vertex([P.ghost, P.ghostbar, P.g], "f(1,2,3)", (L.UUV, C.STRONG))
vertex([P.goldstone, P.goldstone, P.phi], "1", (L.SSS, C.YUKAWA))
