"""Long sums at numbers, and calls that reach a time limit of one second."""

from contextlib import suppress
from functools import partial

import numpy as np
import sympy as sp
from sympy import stats

from benchmarks.measure import Case, load_symbound


def build_atoms(sb, *shape, seed=0):
    return sb.Finite(np.random.default_rng(seed).normal(size=shape))


def build_atom_statistic(sb, *shape):
    return sb.UStatistic(sb.kernels.rbf(1), build_atoms(sb, *shape))


def build_v_statistic(sb):
    return sb.VStatistic(sb.kernels.imq(), build_atoms(sb, 20, 3))


def build_atom_mmd(sb, count):
    return sb.mmd(sb.kernels.rbf(1), build_atoms(sb, count, 3), build_atoms(sb, count, 3, seed=1))


def build_kernel_sum_mmd(sb):
    kernels = [sb.kernels.rbf(gamma) for gamma in np.geomspace(0.1, 50, 30)]
    shifted = sb.Normal(sb.Vector("mu", 10, sqnorm=1))
    return sb.mmd(lambda x, y: sum(k(x, y) for k in kernels), shifted, sb.Normal(0))


def build_mixture_statistic(sb):
    rng = np.random.default_rng(0)
    laws = [sb.Normal(rng.normal(size=3), rng.uniform(0.5, 2)) for _ in range(30)]
    return sb.UStatistic(sb.kernels.rbf(1), sb.Mixture(laws, rng.dirichlet(np.ones(30))))


def prepare_variance(build_statistic, *arguments):
    sb = load_symbound()
    return lambda: build_statistic(sb, *arguments).at(n=50).variance


def build_tau_star_spectrum(sb):
    def compare(a, b, c, d):
        return sp.sign(abs(a - b) + abs(c - d) - abs(a - c) - abs(b - d))

    def kernel(p, q, r, s):
        return compare(p[0], q[0], r[0], s[0]) * compare(p[1], q[1], r[1], s[1])

    law = sb.Joint(stats.Uniform("X", 0, 1), stats.Uniform("Y", 0, 1))
    return partial(sb.UStatistic(kernel, law).at(n=50).spectrum, 3)


def build_cycle_cumulant(sb):
    five_cycle = [(i, (i + 1) % 5) for i in range(5)]
    return partial(sb.SubgraphCount(five_cycle, sp.Symbol("p", positive=True)).cumulant, 3)


def build_sinc_check(sb):
    law = sb.IID(stats.Exponential("W", 1) - 1)
    statistic = sb.mmd(lambda x, y: sb.coordprod(sp.sinc, x - y), law, sb.Normal(0))
    return statistic.at(n=50, d=5).check


def build_exact_variance(sb):
    statistic = build_atom_statistic(sb, 20)
    return lambda: statistic.variance


def prepare_timeout(build_call):
    sb = load_symbound()
    call = build_call(sb)

    def call_with_limit():
        with suppress(sb.TooLarge), sb.time_limit(1):
            call()

    return call_with_limit


VARIANCES = {
    "20 decimal atoms": (build_atom_statistic, 20),
    "200 decimal atoms": (build_atom_statistic, 200),
    "a V-statistic on 20 decimal rows": (build_v_statistic,),
    "the MMD of 20 decimal rows": (build_atom_mmd, 20),
    "the MMD of 200 decimal rows": (build_atom_mmd, 200),
    "the MMD of a sum of 30 Gaussian kernels": (build_kernel_sum_mmd,),
    "a mixture of 30 normals": (build_mixture_statistic,),
}
TIMEOUTS = {
    "the spectrum of tau*": build_tau_star_spectrum,
    "a cumulant of the 5-cycle count": build_cycle_cumulant,
    "check of the sinc product kernel": build_sinc_check,
    "the exact variance for 20 decimal atoms": build_exact_variance,
}
CASES = [
    *(
        Case(f"variance of {name}", partial(prepare_variance, *case), within=2, megabytes=300)
        for name, case in VARIANCES.items()
    ),
    *(
        Case(f"timeout in {name}", partial(prepare_timeout, build), within=2, megabytes=300)
        for name, build in TIMEOUTS.items()
    ),
]
