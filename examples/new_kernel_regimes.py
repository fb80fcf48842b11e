"""From the definition of a kernel to verdicts, rates and a phase diagram, in phases.png."""

import sympy as sp

import symbound as sb
from symbound import d, n

gamma, a, b = sp.symbols("gamma a b", positive=True)


def kernel(x, y):
    """The exponential inner-product kernel, which is unbounded."""
    return sp.exp(x @ y / gamma)


D = sb.UStatistic(kernel, sb.Normal(sb.Vector("mu", sqnorm=1)))

regime = D.regime(d=n**2, gamma=d)
print(regime)
print(regime.features(order=2))

# With a bandwidth that does not grow, the theorems need it to be wide enough.
print(D.regime(d=n).assumptions()["finite_moments"])

phases = D.phases({a: (0.5, 3), b: (0.25, 1.5)}, d=n**a, gamma=d**b)
print(phases)
phases.plot().figure.savefig("phases.png")
