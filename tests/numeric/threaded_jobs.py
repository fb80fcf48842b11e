"""Run as a script: varied jobs on several threads, from the first import on. It prints JSON."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import flint
import mpmath
import numpy as np
import sympy as sp
from sympy import stats

import symbound as sb


def compute_mmd_variance(k):
    Q = sb.Normal(sb.Vector("mu", sqnorm=k))
    return sb.mmd(sb.kernels.rbf(sb.d), Q, sb.Normal(0)).at(n=9, d=10**k).variance


def compute_imq_variance(k):
    return sb.UStatistic(sb.kernels.imq(k, 0.5), sb.Normal(0)).at(n=9, d=3).variance


def compute_scalar_mean(k):
    law = stats.Normal("X", sp.sqrt(k + 1) / 3, 1)
    return sb.UStatistic(lambda x, y: abs(x + y), law).at(n=9).mean


def compute_trailing_digits(k):
    x = sp.Symbol("x")
    _, mantissa, _, bits = sb.evaluate(sp.erf(x) - sp.zeta(x + 2), x=k, digits=40 * k)._mpf_
    return int(mantissa >> bits - 120 * k) % 10**6


def sum_grid_values(k):
    return sb.evaluate((1 + k / sb.d) ** sb.d - sp.exp(k), d=np.arange(1, 2000)).sum()


def sum_simulated_values(k):
    view = sb.UStatistic(sb.kernels.rbf(k), sb.Normal(0)).at(n=20, d=3)
    return view.simulate(500, seed=k).sum()


def compute_tail_probability(k):
    return float(sb.GeneralizedChiSquare([1, 1 / (k + 1)]).sf(40))


def evaluate_leading_term(k):
    term = sb.leading(sp.gamma(sb.n + k / 3) / sp.gamma(sb.n) * sp.erf(k) - sp.log(k + 1))
    return sb.evaluate(term, n=5)


def get_global_settings():
    random_state = np.random.get_state()
    return [mpmath.mp.prec, flint.ctx.prec, np.geterr(), random_state[1].tolist(), random_state[2]]


if __name__ == "__main__":
    mpmath.mp.prec, flint.ctx.prec = 77, 99
    sys.setswitchinterval(1e-5)
    before = get_global_settings()
    jobs = [
        compute_mmd_variance,
        compute_imq_variance,
        compute_scalar_mean,
        compute_trailing_digits,
        sum_grid_values,
        sum_simulated_values,
        compute_tail_probability,
        evaluate_leading_term,
    ]
    with ThreadPoolExecutor(int(sys.argv[1])) as pool:
        results = [pool.submit(job, k) for k in (1, 2, 3) for job in jobs]
    print(
        json.dumps(
            {
                "values": [r.result() for r in results],
                "settings_unchanged": get_global_settings() == before,
            }
        )
    )
