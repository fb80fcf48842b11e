"""Taylor polynomials that replace a kernel, against its exact formulas and against simulation."""

import numpy as np
import pytest
import sympy as sp
from sympy import stats

import symbound as sb
from symbound import d, n

gamma, s, a = sp.symbols("gamma s a", positive=True)
R = sp.Rational
Q, P = sb.Normal(sb.Vector("mu", sqnorm=s)), sb.Normal(0)
RBF = sb.kernels.rbf(gamma)


@pytest.mark.parametrize("kernel", [sb.kernels.imq(1), sb.kernels.energy()])
def test_kernels_with_integrals_get_verdicts(kernel):
    regime = sb.mmd(kernel, Q, P).regime(d=n**2, s=4)
    assert regime.gaussian is True and all(regime.assumptions().values())
    assert regime.rates()["degenerate"] == R(1, 14)


@pytest.mark.parametrize(("power", "step"), [(1, n ** -R(1, 2)), (R(3, 4), n ** -R(1, 4))])
def test_moment_ratio_formula_is_taylor_step_at_wide_bandwidth(power, step):
    regime = sb.UStatistic(RBF, P).regime(d=n, gamma=d**power)
    verdict = regime.assumptions()["moment_ratio"]
    assert verdict.holds and verdict.formula == step
    # In the limit the kernel is linear in a normal variable.
    fourth_moment = sb.expect(lambda x, y: (RBF(x, y) - regime.statistic.mean) ** 4, P, P)
    assert regime.leading(fourth_moment / regime.statistic.sigma2_full**2) == 3


def test_moment_ratio_fails_without_concentration():
    sparse_law = sb.IID(sb.Finite([0, 1], [1 - a, a]))
    for regime in (
        sb.UStatistic(RBF, P).regime(d=n, gamma=d ** R(1, 3)),
        sb.UStatistic(RBF, P).regime(d=2, gamma=1 / n),
        sb.UStatistic(RBF, sparse_law).regime(d=n, a=n**-2, gamma=d),
    ):
        assert regime.assumptions()["moment_ratio"].holds is False


def test_general_covariance_needs_only_traces():
    S, size = sb.SymmetricMatrix("Sigma"), 300
    statistic = sb.UStatistic(RBF, sb.Normal(0, S))
    regime = statistic.regime({sb.trace(S): d, sb.trace(S @ S): R(5, 4) * d}, d=n, gamma=d)
    view = statistic.at(n=size, gamma=size, Sigma=np.diag([0.5, 1.5] * (size // 2)))
    assert sb.evaluate(regime.variance, n=size) == pytest.approx(view.variance, rel=0.02)
    assert regime.dominant == (1,) and regime.rates()["normal"] == R(1, 2)
    with pytest.raises(ValueError, match=r"trace\(Sigma @ Sigma\)"):
        statistic.regime({sb.trace(S): d}, d=n, gamma=d).dominant  # noqa: B018


@pytest.mark.parametrize(
    ("kernel", "law"),
    [
        (lambda x, y: sp.tanh(x @ y / d), sb.Normal(sb.Vector("mu", sqnorm=1))),
        (sb.kernels.rbf(d), sb.IID(stats.Exponential("E", 1))),
    ],
)
def test_proxy_variance_matches_simulation(kernel, law):
    statistic = sb.UStatistic(kernel, law)
    expected = sb.evaluate(statistic.regime(d=4 * n).variance, n=40)
    assert statistic.at(n=40, d=160).simulate(1500, seed=0).var() == pytest.approx(
        expected, rel=0.15
    )
