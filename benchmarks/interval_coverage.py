"""The coverage of the intervals of `estimate()` on seeded data sets, as a Markdown table.

Usage: python benchmarks/interval_coverage.py [STUDY_COUNT [TEXT IN THE SCENARIO'S NAME]]
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from sympy import stats

import symbound as sb
from symbound import augment


class Scenario(NamedTuple):
    """`build` makes a view from laws or from data, and `draw` returns one data set."""

    name: str
    build: Callable[..., Any]
    laws: tuple[Any, ...]
    draw: Callable[[np.random.Generator], tuple[Any, ...]]
    quantities: tuple[str, ...] = ("mean", "variance")


SCALAR_LAWS = {
    "normal": (stats.Normal("X", 0, 1), lambda rng, size: rng.normal(size=size)),
    "exponential": (stats.Exponential("X", 1), lambda rng, size: rng.exponential(size=size)),
    "lognormal": (stats.LogNormal("X", 0, 1), lambda rng, size: rng.lognormal(size=size)),
    "Student t(5)": (stats.StudentT("X", 5), lambda rng, size: rng.standard_t(5, size)),
    "Bernoulli(0.05)": (sb.Finite([0, 1], [0.95, 0.05]), lambda rng, k: rng.random(k) < 0.05),
}
SCALAR_STATISTICS = {
    "sample mean": lambda law, n: sb.UStatistic(lambda x: x, law).at(n=n),
    "sample variance": lambda law, n: sb.UStatistic(lambda x, y: (x - y) ** 2 / 2, law).at(n=n),
    "degree three": lambda law, n: sb.UStatistic(lambda x, y, z: x * y * z, law).at(n=n),
    "squared mean": lambda law, n: sb.PlugIn(lambda m: m**2, law).at(n=n),
    "cubed mean at n = 5": lambda law, n: sb.PlugIn(lambda m: m**3, law).at(n=5),
}


def build_scalar_scenario(statistic: str, law_name: str, row_count: int) -> Scenario:
    law, draw = SCALAR_LAWS[law_name]
    return Scenario(
        f"{statistic}, {row_count:,} {law_name} rows",
        lambda source: SCALAR_STATISTICS[statistic](source, row_count),
        (law,),
        lambda rng: (draw(rng, row_count),),
    )


def build_mmd_scenario(dim: int, shift: float) -> Scenario:
    mean = np.eye(dim)[0] * shift
    return Scenario(
        f"Gaussian MMD, 120 pairs, d = {dim}, shift {shift}",
        lambda p, q: sb.mmd(sb.kernels.rbf(dim), p, q).at(n=120),
        (sb.Normal(mean), sb.Normal(0, dim=dim)),
        lambda rng: (rng.normal(mean, 1, (120, dim)), rng.normal(size=(120, dim))),
        ("mean", "variance", "rho") if shift >= 1 else ("mean", "variance"),
    )


SCENARIOS = [
    *(build_scalar_scenario("sample mean", "normal", count) for count in (15, 100)),
    *(build_scalar_scenario("sample mean", name, 100) for name in list(SCALAR_LAWS)[1:]),
    *(build_scalar_scenario("sample variance", "normal", count) for count in (30, 100, 500)),
    *(build_scalar_scenario("sample variance", "exponential", count) for count in (30, 100, 500)),
    build_mmd_scenario(2, 0),
    build_mmd_scenario(2, 0.3),
    build_mmd_scenario(2, 1),
    build_mmd_scenario(100, 0),
    build_mmd_scenario(100, 2),
    *(build_scalar_scenario("degree three", name, 100) for name in ("normal", "exponential")),
    *(build_scalar_scenario("squared mean", name, 100) for name in ("normal", "exponential")),
    build_scalar_scenario("cubed mean at n = 5", "exponential", 200),
    Scenario(
        "noise augmentation, 100 exponential rows",
        lambda law: sb.Augmented(law, augment.noise(stats.Normal("E", 0, sp.S.Half)), 2).at(),
        (SCALAR_LAWS["exponential"][0],),
        lambda rng: (rng.exponential(size=100),),
        ("asymptotic_variance", "sd_ratio"),
    ),
]


def measure_scenario(scenario: Scenario, study_count: int) -> None:
    """Print one row for each quantity. An infinite interval counts as covering."""
    exact_view, rng = scenario.build(*scenario.laws), np.random.default_rng(0)
    studies = [scenario.build(*scenario.draw(rng)).estimate(seed=k) for k in range(study_count)]
    for quantity in scenario.quantities:
        exact = getattr(exact_view, quantity)
        exact = exact() if callable(exact) else exact
        estimates = [getattr(study, quantity) for study in studies]
        values, stderrs, lows, highs = np.transpose(
            [(estimate.value, estimate.stderr, *estimate.interval()) for estimate in estimates]
        )
        cells = (
            f"{np.isinf(stderrs).mean():.0%}",
            f"{np.mean((lows <= exact) & (exact <= highs)):.1%}",
            f"{np.mean(np.abs(values - exact) <= 1.96 * stderrs):.1%}",
            f"{np.median(stderrs) / values.std():.1f}",
        )
        print(f"| {scenario.name} | `{quantity}` | {' | '.join(cells)} |", flush=True)


def main(study_count: str = "1000", name_filter: str = "") -> None:
    print("| statistic and data | quantity | infinite | `interval()` | ± 1.96 `stderr` | width |")
    print("| --- " * 6 + "|")
    for scenario in SCENARIOS:
        if name_filter in scenario.name:
            measure_scenario(scenario, int(study_count))


if __name__ == "__main__":
    main(*sys.argv[1:])
