"""Moments with a symbolic mean and covariance, and their values on large arrays.

The peer for polynomial moments is tensorgrad 0.3, which was measured at 0.78 s for E (x.y)^4 and
16 s for E (x'Ax)^3. It needs PyTorch, so the caps here are those times divided by 20 and by 100.
"""

from functools import partial

import numpy as np
import sympy as sp

from benchmarks.measure import Case, load_symbound


def prepare_inner_product(power):
    sb = load_symbound()
    law = sb.Normal(sb.Vector("mu"), sb.SymmetricMatrix("Sigma"))
    return lambda: sb.expect(lambda x, y: (x @ y) ** power, law, law)


def prepare_quadratic_form(power, gaussian=True):
    sb = load_symbound()
    A, mu, S = sb.SymmetricMatrix("A"), sb.Vector("mu"), sb.SymmetricMatrix("Sigma")
    law = sb.Normal(mu, S) if gaussian else sb.IID(sb.Moments(0, 1))
    return lambda: sb.expect(lambda x: (x @ A @ x) ** power, law)


def prepare_discrepancy(kind, size=None):
    sb = load_symbound()
    mu, S = sb.Vector("mu"), sb.SymmetricMatrix("Sigma")
    kernel = sb.kernels.rbf(sp.Symbol("gamma", positive=True))
    statistic = getattr(sb, kind)(kernel, sb.Normal(mu, S), sb.Normal(0, S))
    if size is None:
        return lambda: statistic.variance
    cov = 0.5 ** np.abs(np.subtract.outer(range(size), range(size)).clip(-60, 60))
    return lambda: statistic.at(n=50, gamma=size, Sigma=cov, mu=np.full(size, 0.05)).variance


CASES = [
    Case(
        "E (x.y)^4, symbolic mean and covariance",
        partial(prepare_inner_product, 4),
        within=0.78 / 20,
    ),
    Case("E (x'Ax)^3, likewise", partial(prepare_quadratic_form, 3), within=16 / 100),
    Case("E (x.y)^6, likewise", partial(prepare_inner_product, 6), within=1),
    Case("E (x.y)^8, likewise", partial(prepare_inner_product, 8), within=10),
    Case(
        "E (x'Ax)^4, independent coordinates", partial(prepare_quadratic_form, 4, False), within=0.5
    ),
    Case(
        "Gaussian-kernel KSD variance, symbolic covariance",
        partial(prepare_discrepancy, "ksd"),
        within=1,
    ),
    Case(
        "Gaussian-kernel MMD variance at d = 2000",
        partial(prepare_discrepancy, "mmd", 2000),
        within=15,
    ),
]
