"""Phase space for hadron collisions that draws each jet within its cuts, guided by small networks.

The variables are those of Chili (arXiv:2302.10449): each jet's transverse momentum, rapidity and azimuth, and
the masses, the rapidity and the decay angles of the core. Jets are drawn from the hardest to the softest.
Each variable has a network that sees all that was drawn before it, so the density of an event is a plain
product, and its cost does not depend on the number of diagrams.
"""
