import parameters as Param
from object_library import Particle


def particle(pdg_code, name, antiname, spin, color=1, charge=0, mass=Param.ZERO, width=Param.ZERO, **more):
    return Particle(
        pdg_code=pdg_code,
        name=name,
        antiname=antiname,
        spin=spin,
        color=color,
        charge=charge,
        mass=mass,
        width=width,
        **more,
    )


a = particle(22, "A", "A", 3)
g = particle(21, "G", "G", 3, color=8)
electron = particle(11, "e-", "e+", 2, charge=-1)
positron = electron.anti()
u = particle(2, "u", "u~", 2, color=3, charge=2 / 3)
ubar = u.anti()
phi = particle(9000001, "Phi", "Phi", 1, mass=Param.MS, width=Param.WS)
chi = particle(9000002, "chi", "chi", 2, mass=Param.MChi)
graviton = particle(39, "grav", "grav", 5, mass=Param.MGrav)
six = particle(9000006, "six", "six~", 1, color=6, charge=4 / 3, mass=Param.MSix)
sixbar = six.anti()
ghost = particle(82, "ghG", "ghG~", -1, color=8)
ghostbar = ghost.anti()
goldstone = particle(250, "G0", "G0", 1, goldstone=True)
