from object_library import Coupling

ELECTRON = Coupling(name="GC_1", value="-(ee*complex(0,1))", order={"QED": 1})
UP = Coupling(name="GC_2", value="(2*ee*complex(0,1))/3.", order={"QED": 1})
STRONG = Coupling(name="GC_3", value="complex(0,1)*G", order={"QCD": 1})
CHI_LEFT = Coupling(name="GC_4", value="complex(0,1)*yChi", order={"QED": 1})
CHI_RIGHT = Coupling(name="GC_5", value="complex(0,1)*complexconjugate(yChi)", order={"QED": 1})
YUKAWA = Coupling(name="GC_6", value="complex(0,1)*yuk", order={"QED": 1})
FOUR = Coupling(name="GC_7", value="complex(0,1)*cFour/Scale**2", order={"NP": 1})
FIVE = Coupling(name="GC_8", value="complex(0,1)*cFive/Scale", order={"NP": 1})
ODD = Coupling(name="GC_9", value="complex(0,1)*cOdd/Scale", order={"NP": 1})
GLUE = Coupling(name="GC_10", value="-complex(0,1)*gGlue", order={"NP": 1, "QCD": 2})
DIPOLE = Coupling(name="GC_11", value="cOdd/Scale", order={"NP": 1})
GRAVITY = Coupling(name="GC_12", value="complex(0,1)/Scale", order={"NP": 1})
