from object_library import Lorentz

FFV = Lorentz(name="FFV1", spins=[2, 2, 3], structure="Gamma(3,2,1)")
DIPOLE = Lorentz(name="FFV2", spins=[2, 2, 3], structure="P(-1,3)*Sigma(3,-1,2,1)")
FFSL = Lorentz(name="FFS1", spins=[2, 2, 1], structure="ProjM(2,1)")
FFSR = Lorentz(name="FFS2", spins=[2, 2, 1], structure="ProjP(2,1)")
FFFF = Lorentz(name="FFFF1", spins=[2, 2, 2, 2], structure="Gamma(-1,2,1)*Gamma(-1,4,3)")
SSS = Lorentz(name="SSS1", spins=[1, 1, 1], structure="1")
SSSSS = Lorentz(name="SSSSS1", spins=[1] * 5, structure="1")
EVEN = Lorentz(name="VVS1", spins=[3, 3, 1], structure="P(1,2)*P(2,1) - P(-1,1)*P(-1,2)*Metric(1,2)")
ODD = Lorentz(name="VVS2", spins=[3, 3, 1], structure="Epsilon(1,2,-1,-2)*P(-1,1)*P(-2,2)")
SST = Lorentz(name="SST1", spins=[1, 1, 5], structure="P(1003,1)*P(2003,2) + P(1003,2)*P(2003,1)")
UUV = Lorentz(name="UUV1", spins=[-1, -1, 3], structure="P(3,2) + P(3,3)")
