"""Augmentation: risk curves, and every other call at small and large d and k."""

from functools import partial

import numpy as np
import sympy as sp

from benchmarks.measure import Case, load_symbound


def prepare_risk_curve(points, **setting):
    limit, aspects = load_symbound().augment.RidgeLimit, np.linspace(0.01, 11, points)
    return lambda: limit(aspects, k=7, sigma_a=0.3, sigma_eps=0.2, **setting).risk


def build_masked_model(sb, dim, k):
    """Correlated coordinates, each kept with its own probability."""
    indices = np.arange(dim)
    law = sb.Normal(0, 0.4 ** np.abs(indices[:, None] - indices))
    return sb.Augmented(law, sb.augment.mask(np.linspace(0.35, 0.95, dim)), k)


def build_sign_flip_model(sb, dim, k):
    return sb.Augmented(sb.IID(sb.Finite([-2, 0, 3]), dim=dim), sb.augment.sign_flip(0.3), k)


def build_gaussian_function(sb):
    return lambda x: sp.exp(-sb.sqnorm(x) / 7)


def compute_ensemble_variance(sb, dim, k):
    betas = np.random.default_rng(0).normal(size=(20, dim))
    ensemble = sb.augment.SoftmaxEnsemble(
        build_sign_flip_model(sb, dim, k), betas, lambda b, x: sb.sqnorm(b - x)
    )
    return ensemble.at().asymptotic_variance


def build_dependent_ridge(sb, dim, k):
    beta = np.full(dim, dim**-0.5)
    return sb.augment.DependentRidge(
        build_masked_model(sb, dim, k), beta, n=150, sigma_eps=0.4, lam=0.2
    )


CALLS = {
    "blocks under a mask": lambda sb, *size: build_masked_model(sb, *size).at().sigma_k,
    "invariance": lambda sb, *size: build_masked_model(sb, *size).invariant,
    "repeated augmentation": lambda sb, *size: (
        build_sign_flip_model(sb, *size).at(n=40).repeated_variance
    ),
    "ratio for a non-linear g": lambda sb, *size: (
        build_sign_flip_model(sb, *size).at().sd_ratio(build_gaussian_function(sb))
    ),
    "break-even cost": lambda sb, *size: (
        build_sign_flip_model(sb, *size).at().break_even(sb.sqnorm)
    ),
    "interval": lambda sb, *size: (
        build_sign_flip_model(sb, *size).at(n=40).interval(sb.sqnorm, seed=0)
    ),
    "bounds": lambda sb, *size: (
        build_sign_flip_model(sb, *size).at(n=40).bounds(build_gaussian_function(sb))
    ),
    "check of the blocks": lambda sb, *size: (
        build_sign_flip_model(sb, *size).at(n=40).check(seed=0)
    ),
    "100 real averages": lambda sb, *size: (
        build_sign_flip_model(sb, *size).at(n=40).simulate(100, seed=0)
    ),
    "quantile of the maximum": lambda sb, *size: (
        sb.augment.Maximum(build_sign_flip_model(sb, *size)).at().ppf(0.9)
    ),
    "ensemble of 20": compute_ensemble_variance,
    "Kronecker terms": lambda sb, *size: sb.augment.MinMax.of(build_masked_model(sb, *size)).terms,
    "limit with dependent rows": lambda sb, *size: build_dependent_ridge(sb, *size).risk,
    "auxiliary problem": lambda sb, *size: build_dependent_ridge(sb, *size).simulate(
        1, 0, problem="auxiliary"
    ),
}


def derive_symbolic_blocks(sb):
    k = sp.Symbol("k", positive=True, integer=True)
    law = sb.Normal(sb.Vector("mu"), sb.SymmetricMatrix("S"))
    A = sb.Augmented(law, sb.augment.noise(sb.Normal(0, 3)), k)
    return A.sigma_k, A.sd_ratio(sb.sqnorm)


def compute_contrastive_error(sb):
    run = sb.augment.ContrastiveDivergence(m=7, updates=10**6, eta=0.3, rho=0.6, error=2)
    return run.at(n=80).mse


UNSIZED_CALLS = {
    "blocks and ratio with k and d symbolic": derive_symbolic_blocks,
    "rates of the propositions": lambda sb: sb.augment.rates(d=sp.root(sb.n, 23), k=sp.log(sb.n)),
    "variance of the risk in dimension one": lambda sb: sb.evaluate(
        sb.augment.ridge_risk_variance(2, 3, 0.7, 60)
    ),
    "contrastive divergence, a million updates": compute_contrastive_error,
}


def prepare_call(call, *size):
    sb = load_symbound()
    return lambda: call(sb, *size)


CASES = [
    Case("risk at 1000 aspect ratios", partial(prepare_risk_curve, 1000, lam=0.05), within=0.02),
    Case("the same without a penalty", partial(prepare_risk_curve, 1000), within=0.02),
    Case(
        "the same in two stages",
        partial(prepare_risk_curve, 1000, lam=0.05, first_stage=0.6),
        within=0.02,
    ),
    Case("risk at 100,000 aspect ratios", partial(prepare_risk_curve, 100_000, lam=0.05)),
    *(
        Case(f"{name}, d = {dim}, k = {k}", partial(prepare_call, call, dim, k))
        for name, call in CALLS.items()
        for dim, k in [(5, 3), (1000, 100)]
    ),
    *(Case(name, partial(prepare_call, call), within=1) for name, call in UNSIZED_CALLS.items()),
]
