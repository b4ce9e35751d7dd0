from object_library import Parameter


def external(name, value, block, code):
    return Parameter(name=name, nature="external", type="real", value=value, lhablock=block, lhacode=[code])


def internal(name, value, kind="real"):
    return Parameter(name=name, nature="internal", type=kind, value=value)


ZERO = internal("ZERO", "0.0")
aS = external("aS", 0.118, "SMINPUTS", 3)
ee = external("ee", 0.3, "TOY", 1)
yuk = external("yuk", 0.7, "TOY", 2)
theta = external("theta", 0.4, "TOY", 3)
cFour = external("cFour", 0.5, "TOY", 4)
cFive = external("cFive", 0.6, "TOY", 5)
cOdd = external("cOdd", 0.8, "TOY", 6)
cGlue = external("cGlue", 0.9, "TOY", 7)
Scale = external("Scale", 1000.0, "TOY", 8)
MS = external("MS", 200.0, "MASS", 9000001)
MChi = external("MChi", -50.0, "MASS", 9000002)
MGrav = external("MGrav", 900.0, "MASS", 39)
WS = external("WS", 2.0, "DECAY", 9000001)

G = internal("G", "2*cmath.sqrt(aS)*cmath.sqrt(cmath.pi)")
MSix = internal("MSix", "2*abs(MChi)*sec(theta)")
yChi = internal("yChi", "yuk*cmath.exp(complex(0,1)*theta)", "complex")
gGlue = internal("gGlue", "cGlue*aS/(cmath.pi*Scale)*(1 + 11*aS/(4*cmath.pi))")
