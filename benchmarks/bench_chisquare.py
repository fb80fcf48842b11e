"""A thousand probabilities of a generalised chi-square law, set-up included. The peer is gx2."""

from functools import partial

import numpy as np

from benchmarks.measure import Case

LAWS = {
    "3 weights": ([0.6, 0.3, 0.1], 0.0, (0.01, 12)),
    "200 weights": (1 / np.arange(1, 201), 0.0, (1, 30)),
    "mixed signs and a normal term": ([1, -0.5, 0.25, -0.1], 0.5, (-8, 15)),
}


def prepare_probabilities(name, ours):
    weights, sigma, ends = LAWS[name]
    weights, x = np.asarray(weights), np.linspace(*ends, 1000)
    if ours:
        from symbound import GeneralizedChiSquare

        return lambda: GeneralizedChiSquare(weights, sigma=sigma).sf(x)
    import gx2

    ones = np.ones(len(weights), int)
    return lambda: gx2.cdf(x, weights, ones, 0 * ones, sigma, 0, side="upper")


CASES = [
    Case(
        f"1000 probabilities, {name}", *(partial(prepare_probabilities, name, o) for o in (1, 0)), 2
    )
    for name in LAWS
]
