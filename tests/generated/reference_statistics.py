"""Statistics from their definitions, as NumPy functions of a few independent draws.

Any moment is then the mean of such a function, which is found by enumeration, by Gauss rules or by
Monte Carlo. Nothing here uses symbound or SymPy.
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations, product
from types import SimpleNamespace

import numpy as np
from scipy import special

from . import reference_augmentation, reference_laws
from .reference_laws import (
    Finite,
    Law,
    NoRule,
    VectorBatch,
    build_product_rule,
    build_uniform_law,
    unwrap_batch,
    wrap_batch,
)

ROUNDING_TOLERANCE = 1e-8  # for rounding in sums of floats, and in the agreement of two Gauss rules


@dataclass(eq=False)
class Sample:
    law: Law
    size: int


@dataclass
class Statistic:
    samples: list
    value: Callable  # {sample: a batch for each of its rows} -> batch
    rounding_tolerance: float = ROUNDING_TOLERANCE

    def __rmul__(self, weight):
        return Statistic(self.samples, lambda rows: weight * self.value(rows))

    def __add__(self, other):
        samples = list(dict.fromkeys(self.samples + other.samples))
        return Statistic(samples, lambda rows: self.value(rows) + other.value(rows))

    @property
    def laws(self):
        return [sample.law for sample in self.samples for _ in range(sample.size)]

    def __call__(self, batches):
        rest = iter(batches)
        rows = {sample: [next(rest) for _ in range(sample.size)] for sample in self.samples}
        return self.value(rows) + np.zeros(len(batches[0]))

    def compute_powers(self, batches):
        """The first three powers, or their means given the draws."""
        value = self(batches)
        return value, value**2, value**2 * value


def build_average(distinct, kernel, *sources, n=None):
    if isinstance(sources[0], Law):
        sources = [Sample(sources[0], n)] * kernel.__code__.co_argcount

    def evaluate_statistic(rows):
        choices = product(*([(s, i) for i in range(s.size)] for s in sources))
        index_tuples = [slots for slots in choices if not distinct or len(set(slots)) == len(slots)]
        return sum(
            kernel(*(wrap_batch(rows[s][i]) for s, i in slots)) for slots in index_tuples
        ) / len(index_tuples)

    return Statistic(list(dict.fromkeys(sources)), evaluate_statistic)


UStatistic, VStatistic = partial(build_average, True), partial(build_average, False)


def mmd(k, P, Q, n=None):
    if n is None:
        return UStatistic(k, P, P) + UStatistic(k, Q, Q) + -2 * UStatistic(k, P, Q)
    P, Q = Sample(P, n), Sample(Q, n)

    def evaluate_statistic(rows):
        pairs = permutations(
            zip(map(wrap_batch, rows[P]), map(wrap_batch, rows[Q]), strict=True), 2
        )
        return sum(k(x, u) + k(y, v) - 2 * k(x, v) for (x, y), (u, v) in pairs) / (n * (n - 1))

    return Statistic([P, Q], evaluate_statistic)


def ksd(k, law, model, n, h=2e-4):
    """The Stein operator in each argument, by central differences."""

    def evaluate_stein_kernel(x, y):
        sx, sy = model.score(x.rows), model.score(y.rows)
        return sum(
            (sx[:, i] / 2 + s / (2 * h))
            * (sy[:, i] / 2 + t / (2 * h))
            * k(x + VectorBatch(s * h * unit), y + VectorBatch(t * h * unit))
            for i, unit in enumerate(np.eye(sx.shape[1]))
            for s, t in product((-1, 1), repeat=2)
        )

    statistic = UStatistic(evaluate_stein_kernel, law, n=n)
    return Statistic(statistic.samples, statistic.value, rounding_tolerance=1e-5)


def PlugIn(g, law, n):
    sample = Sample(law, n)
    return Statistic([sample], lambda rows: g(wrap_batch(sum(rows[sample]) / n)))


def expect(f, *laws):
    return UStatistic(f, *(Sample(law, 1) for law in laws))


class SubgraphCount:
    """Given the labels, every graph on n vertices is listed with its probability."""

    rounding_tolerance = ROUNDING_TOLERANCE

    def __init__(self, H, graphon, n):
        label, self.w = build_uniform_law(0, 1), graphon
        if isinstance(graphon, tuple):
            weights, matrix = graphon
            label = Finite([0, 1], weights)
            self.w = lambda u, v: np.array(matrix)[u.astype(int), v.astype(int)]
        elif not callable(graphon):
            label, self.w = Finite([0]), lambda u, v: graphon + 0 * u
        self.laws, self.pairs = [label] * n, list(combinations(range(n), 2))
        bit = {frozenset(pair): 1 << i for i, pair in enumerate(self.pairs)}
        copies = {
            sum(bit[frozenset((to[i], to[j]))] for i, j in H) for to in permutations(range(n))
        }
        self.counts = sum(np.arange(1 << len(bit)) & copy == copy for copy in copies)

    def compute_powers(self, labels):
        probabilities = np.ones((1, len(labels[0])))
        for i, j in self.pairs:
            w = self.w(labels[i], labels[j])
            probabilities = np.concatenate([probabilities * (1 - w), probabilities * w])
        return [self.counts**r @ probabilities for r in (1, 2, 3)]


def estimate_mean(compute_columns, combine, laws, *, smooth, rounding_tolerance, size):
    """combine(the means of columns(draws)), with a tolerance and the name of the route."""

    def integrate_on_grid(order):
        batches, weights = build_product_rule(laws, order, max_node_count=3 * size)
        values = np.array(compute_columns(batches))
        return combine(*values @ weights), rounding_tolerance * (
            1 + np.max(np.abs(values) @ weights)
        )

    with contextlib.suppress(NoRule):
        if all(law.finite for law in laws):
            return *integrate_on_grid(1), "enumeration"
        for order in (3, 5, 8, 14, 24, 40) if smooth else ():
            (coarse, _), (fine, tolerance) = integrate_on_grid(order), integrate_on_grid(order + 1)
            if abs(coarse - fine) < tolerance / 100:
                return fine, tolerance, "quadrature"
    rng = np.random.default_rng(size)
    values = np.array(compute_columns([law.draw(rng, size) for law in laws]))
    std = np.std(combine(*values.reshape(len(values), 40, -1).mean(-1)))
    rounding = rounding_tolerance * (1 + np.abs(values).mean(-1).max())
    return combine(*values.mean(-1)), 5 * std / math.sqrt(40) + rounding, "Monte Carlo"


CUMULANTS = {
    1: lambda a: a,
    2: lambda a, b: b - a**2,
    3: lambda a, b, c: c - 3 * a * b + 2 * a**3,
}


def compute_cumulant(statistic, r, **options):
    def compute_columns(batches):
        return statistic.compute_powers(batches)[:r]

    return estimate_mean(
        compute_columns,
        CUMULANTS[r],
        statistic.laws,
        rounding_tolerance=statistic.rounding_tolerance,
        **options,
    )


def compute_component(statistic, j, **options):
    """By inclusion and exclusion, from copies of the statistic that share r of their rows."""
    n = len(statistic.laws)

    def compute_columns(batches):
        copies = (statistic(batches[:r] + batches[n + r :]) for r in range(j + 1))
        mixed = sum((-1) ** (j - r) * math.comb(j, r) * copy for r, copy in enumerate(copies))
        return [math.comb(n, j) * statistic(batches[:n]) * mixed]

    return estimate_mean(
        compute_columns,
        CUMULANTS[1],
        statistic.laws * 2,
        rounding_tolerance=statistic.rounding_tolerance,
        **options,
    )


def compute_inner_product(x, y):
    return x @ y if isinstance(x, VectorBatch) else x * y


def norm(x):
    return np.sqrt(compute_inner_product(x, x))


def build_radial_kernel(profile):
    return lambda *parameters: lambda x, y: profile(norm(x - y), *parameters)


def evaluate_matern(r, nu, scale):
    z = math.sqrt(2 * nu) * r / scale
    return {1.5: 1 + z, 2.5: 1 + z + z**2 / 3}[nu] * np.exp(-z)


def build_namespace(values):
    """The names of the grammar, with NumPy's meanings and the given values."""
    d = values["d"]
    return {
        **vars(reference_laws),
        **globals(),
        **values,
        **{f.__name__: f for f in (np.exp, np.cos, np.sin, np.sqrt, np.log, np.tanh, np.sign)},
        "floor": np.floor,
        "mu": VectorBatch(values["mu"]),
        "nu": VectorBatch(values["nu"]),
        "Normal": partial(reference_laws.Normal, d),
        "IID": partial(reference_laws.IID, d),
        "BlockModel": lambda *parts: parts,
        "Abs": np.abs,
        "Max": np.maximum,
        "Min": np.minimum,
        "atan": np.arctan,
        "erf": special.erf,
        "Heaviside": lambda x, middle=0.5: np.heaviside(x, middle),
        "Eq": np.equal,
        "Piecewise": lambda first, rest: np.where(first[1], first[0], rest[0]),
        "sqnorm": lambda x: compute_inner_product(x, x),
        "coordsum": lambda f, *vectors: f(*map(unwrap_batch, vectors)).sum(-1),
        "coordprod": lambda f, *vectors: f(*map(unwrap_batch, vectors)).prod(-1),
        "Polynomial": lambda f, laws, space: expect(f, *laws),
        "augment": reference_augmentation,
        "Augmented": reference_augmentation.Augmented,
        "averaged_over": lambda A, n: UStatistic(lambda x: x, A.average, n=n),
        "kernels": SimpleNamespace(
            rbf=build_radial_kernel(lambda r, gamma: np.exp(-(r**2) / (2 * gamma))),
            imq=build_radial_kernel(lambda r, c, beta: (c**2 + r**2) ** -beta),
            laplace=build_radial_kernel(lambda r, scale: np.exp(-r / scale)),
            energy=build_radial_kernel(np.negative),
            matern=build_radial_kernel(evaluate_matern),
            linear=lambda: lambda x, y: compute_inner_product(x, y),
            polynomial=lambda degree, offset: (
                lambda x, y: (compute_inner_product(x, y) + offset) ** degree
            ),
        ),
    }
