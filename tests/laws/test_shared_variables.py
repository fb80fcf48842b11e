"""A sympy.stats variable keeps its meaning wherever it is used, or is refused."""

import pickle

import numpy as np
import pytest
import sympy as sp
from sympy import stats

import symbound as sb
from symbound.laws.law import as_law

X, E = stats.Normal("X", 0, 1), stats.Normal("E", 0, 1)
W, DIE = stats.Exponential("W", 1), stats.Die("D", 6)
c, x, y = sp.symbols("c x y")
mu, LINEAR = sb.Vector("mu"), sb.kernels.linear()


def multiply_entries(pair):
    return pair[0] * pair[-1]


@pytest.mark.parametrize(
    ("formulas", "expected"),
    [((X, X + E), 1), ((W, W**2), 6), ((DIE, 7 - DIE), sp.Rational(28, 3)), ((X, W, -X), -1)],
)
def test_joint_keeps_a_shared_variable(formulas, expected):
    assert sb.expect(multiply_entries, sb.Joint(*formulas)) == expected


def test_dependent_joint_keeps_the_order_of_other_laws():
    law = pickle.loads(pickle.dumps(sb.Joint(X, sb.Normal(0), X + E)))
    assert sb.expect(lambda z: z[0] * sb.sqnorm(z[1]) * z[2], law) == sb.d


def test_dependent_joint_is_sampled_jointly():
    first, second = sb.Joint(W, W + E).sample(np.random.default_rng(0), (40_000,))
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(0.5**0.5, abs=0.02)


def test_hsic_detects_a_shared_variable():
    assert sb.hsic(LINEAR, LINEAR, X, X + E).mean == 1


def test_separate_arguments_and_samples_are_independent_draws():
    assert sb.expect(lambda a, b: a * b, X, X) == 0
    assert sb.expect(lambda a, b: a * b, X + 1, 2 * X + 3) == 3
    assert sb.mmd(LINEAR, X, X).at(n=2).variance == 4
    assert sb.mmd(LINEAR, sb.Mixture([X, 3 * X]), sb.Mixture([X, X + 2])).mean == 1
    assert sb.Polynomial(x * y, {x: X, y: X}).mean == 0
    assert sb.expect(lambda v: v[0] * v[1], sb.IID(X, dim=2)) == 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sb.Joint(X, X), "given twice"),
        (lambda: sb.dcov(X, X), "given twice"),
        (lambda: sb.Joint(sb.Joint(X, E), X), "share"),
        (lambda: sb.Joint(sb.Mixture([X, 3 * X]), X), "share"),
        (lambda: sb.Joint(sb.Joint(X, E).map(multiply_entries), X + W), "share"),
        (lambda: sb.Polynomial(x * y, {x: X, y: X + E}), "share"),
        (lambda: sb.expect(lambda a, b: a * b, X, X + E), "share"),
        (lambda: sb.Normal(X * mu), "random"),
        (lambda: sb.Normal(0, [[W, 0], [0, 1]]), "random"),
        (lambda: sb.Finite([X, 1]), "random"),
        (lambda: sb.Mixture([X, E], [W, 1 - W]), "random"),
        (lambda: sb.IID(E, shift=X), "random"),
        (lambda: sb.expect(sb.sqnorm, sb.Normal(0).map(lambda v: v * X)), "random"),
        (lambda: sb.UStatistic(lambda a: c * a, X).at(n=2, c=E), "random"),
        (lambda: sb.UStatistic(lambda a: c * a, X).regime(c=E), "random"),
        (lambda: sb.evaluate(c, c=X), "random"),
        (lambda: as_law(stats.given(X, X > 0)), "unconditioned"),
        (lambda: as_law(stats.given(DIE, DIE > 3)), "unconditioned"),
        (lambda: as_law(X + stats.Expectation(W, W > 1)), "condition"),
        (lambda: as_law(X + stats.Probability(W > 1)), "unevaluated"),
        (lambda: as_law(X + stats.Expectation(stats.Cauchy("C", 0, 1))), "not finite"),
    ],
)
def test_use_that_would_drop_randomness_is_refused(build, message):
    with pytest.raises(sb.SymboundError, match=message):
        build()


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (W - stats.Expectation(W), 1),
        (X * stats.Variance(2 * W), 16),
        (X * stats.Covariance(W, 3 * W + E), 9),
        (X * stats.CentralMoment(W, 3), 4),
        (X * stats.Moment(W, 3), 36),
    ],
)
def test_unevaluated_moment_is_a_constant(law, expected):
    assert sb.expect(lambda a: a**2, law) == expected


def test_as_law_accepts_a_registered_type():
    class FairCoin:
        pass

    as_law.register(FairCoin, lambda _: sb.Finite([0, 1]))
    assert sb.UStatistic(lambda a: a, FairCoin()).variance == 1 / (4 * sb.n)


def test_combined_polynomials_do_not_drop_a_shared_variable():
    first = pickle.loads(pickle.dumps(2 * sb.Polynomial(x, {x: X})))
    second = sb.Polynomial(y, {y: X + E})
    for combine in (sb.covariance, lambda a, b: a * b):
        with pytest.raises(sb.InvalidValue, match="share the random variable X"):
            combine(first, second)
    assert (first + sb.Polynomial(y, {y: X})).variance == 5
