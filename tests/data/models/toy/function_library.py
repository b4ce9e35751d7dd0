from object_library import Function

complexconjugate = Function(name="complexconjugate", arguments=("z",), expression="z.conjugate()")
sec = Function(name="sec", arguments=("z",), expression="1./cmath.cos(z.real)")
