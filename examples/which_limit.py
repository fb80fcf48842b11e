"""The plot in the README: at n = 50 and d = 2000, the classical normal limit is far off."""

import sympy as sp

import symbound as sb

s = sp.Symbol("s", positive=True)
P, Q = sb.Normal(0), sb.Normal(sb.Vector("mu", sqnorm=s))
view = sb.ksd(sb.kernels.rbf(2000), Q, model=P).at(n=50, d=2000, s=4)

comparison = view.compare(20_000, seed=0, kinds=["normal", "quadratic"])
print(comparison)
ax = comparison.plot()
ax.set_title("Gaussian-kernel KSD, n = 50, d = 2000")
ax.figure.savefig("which-limit.png", dpi=110)
