import pytest
import sympy as sp
from pytest import approx

import symbound as sb
from symbound import n

m = sp.Symbol("m", integer=True, positive=True)


def test_formulas_match_concrete_kernel():
    U = sb.UStatistic(lambda x, y, z: x * y * z + x**2 * y, sb.Finite([0, 1, 3]))
    zetas = {f"zeta_{j}": U.zeta(j) for j in (1, 2, 3)}
    A = sb.AbstractUStatistic(m)
    view, expected = A.at(m=3, n=7, **zetas), U.at(n=7)
    assert view.components == approx(expected.components) and view.variance == approx(
        expected.variance
    )
    assert sb.evaluate(A.variance.subs(m, 3).doit(), n=7, **zetas) == approx(expected.variance)
    assert view.variance_bounds["lower"] < view.variance < view.variance_bounds["upper"]
    assert view.share_ratio(1) < view.share_bound


def test_components_sum_to_hoeffding_formula():
    A = sb.AbstractUStatistic(5)
    assert sp.cancel(sum(A.components.values()) - A.variance) == 0


def test_regime_supports_growing_degree():
    # The kernel is the sum of the arguments and of their products in pairs.
    A = sb.AbstractUStatistic(m, zeta=lambda j: j + j * (j - 1) / 2)
    regime = A.regime(m=sp.cbrt(n))
    assert regime.dominant == (1,) and regime.variance == 1 / sp.cbrt(n)
    with pytest.raises(sb.Undecided):
        _ = A.regime(m=sp.sqrt(n)).dominant


def test_infeasible_zetas_raise():
    with pytest.raises(ValueError, match="no kernel"):
        sb.AbstractUStatistic(2).at(n=5, zeta_1=1, zeta_2=1)
