"""When does the classical delta method hold for the length of a high-dimensional sample mean?"""

import sympy as sp

import symbound as sb
from symbound import n

law = sb.Normal(sb.Vector("mu", sqnorm=1))
length, square = sb.PlugIn(sb.norm, law), sb.PlugIn(sb.sqnorm, law)

print(length.expansion(1))
print(length.at(n=100, d=20).check(seed=0))

for d in (sp.sqrt(n), n, n**2):
    regime = square.regime(d=d)
    print(f"d = {d}: the square has Taylor order {regime.taylor_order} and bias {regime.bias}")
    print(f"    the length is consistent: {length.regime(d=d).consistent}")
