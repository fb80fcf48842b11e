"""From a kernel that no table lists to a checked variance formula, and its LaTeX."""

import sympy as sp

import symbound as sb

gamma, s = sp.symbols("gamma s", positive=True)


def kernel(x, y):
    return (1 + x @ y / gamma) * sp.exp(-sb.sqnorm(x - y) / (2 * gamma))


statistic = sb.mmd(kernel, sb.Normal(sb.Vector("mu", sqnorm=s)), sb.Normal(0))
print(sb.latex(statistic.mean))
print(statistic.at(n=50, d=100, gamma=100, s=4).check(seed=0))
