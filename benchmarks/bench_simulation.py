"""Draws of the Gaussian-kernel MMD. The peer is plain NumPy on Gram matrices."""

from functools import partial

import numpy as np

from benchmarks.measure import Case, load_symbound


def prepare_draws(n, d, replicates):
    sb = load_symbound()
    Q = sb.Normal(sb.Vector("mu", sqnorm=4))
    view = sb.mmd(sb.kernels.rbf(d), Q, sb.Normal(0)).at(n=n, d=d)
    view.simulate(1, seed=0)
    return lambda: view.simulate(replicates, seed=0)


def prepare_numpy_draws(n, d, replicates):
    rng = np.random.default_rng(0)

    def sum_off_diagonal(a, b):
        squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * (a @ b.T)
        gram = np.exp(squares / (-2 * d))
        return gram.sum() - gram.trace()

    def draw_statistic():
        x, y = rng.standard_normal((2, n, d))
        x[:, 0] += 2
        return (sum_off_diagonal(x, x) + sum_off_diagonal(y, y) - 2 * sum_off_diagonal(x, y)) / (
            n * (n - 1)
        )

    return lambda: [draw_statistic() for _ in range(replicates)]


SIZES = [
    (50, 1000, 1000, 6),
    (60, 1500, 1000, 6),
    (50, 10**5, 100, 500),
    (40, 80000, 100, 500),
    (1000, 2, 100, 2),
    (800, 3, 100, 2),
    (200, 200, 500, 2),
    (250, 150, 500, 2),
]
CASES = [
    Case(
        f"{r} MMD draws at n = {n}, d = {d}",
        partial(prepare_draws, n, d, r),
        partial(prepare_numpy_draws, n, d, r),
        ratio,
    )
    for n, d, r, ratio in SIZES
]
