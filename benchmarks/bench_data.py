"""Statistics on data. The peers are scikit-learn and u-stats."""

from functools import partial

import numpy as np

from benchmarks.measure import Case, load_symbound


def draw_samples(*sizes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=(size, 10)) for size in sizes]


def prepare_mmd(n, m):
    sb, (x, y) = load_symbound(), draw_samples(n, m)
    return lambda: sb.mmd(sb.kernels.rbf(10), sb.Sample(x), sb.Sample(y)).at().value


def prepare_mmd_peer(n):
    from sklearn.metrics.pairwise import rbf_kernel

    x, y = draw_samples(n, n)

    def run_workload():
        within = sum(rbf_kernel(z, gamma=0.05).sum() - n for z in (x, y)) / (n * (n - 1))
        return within - 2 * rbf_kernel(x, y, gamma=0.05).mean()

    return run_workload


def prepare_estimate(n):
    sb, (x, y) = load_symbound(), draw_samples(n, n)
    return lambda: repr(sb.mmd(sb.kernels.rbf(10), x, y).at().estimate())


def prepare_bandwidth(n):
    sb, (x,) = load_symbound(), draw_samples(n)
    return lambda: sb.kernels.median_bandwidth(x)


def prepare_bandwidth_peer(n):
    from scipy.spatial.distance import pdist

    (x,) = draw_samples(n)
    return lambda: np.median(pdist(x, "sqeuclidean"))


SHAPES = {"chain": "ab,bc", "triangle": "ab,bc,ca", "4-cycle": "ab,bc,cd,da"}


def prepare_graph_sum(name):
    sb, (x,) = load_symbound(), draw_samples(1000)
    k = sb.kernels.rbf(10)
    kernel = {
        "chain": lambda a, b, c: k(a, b) * k(b, c),
        "triangle": lambda a, b, c: k(a, b) * k(b, c) * k(c, a),
        "4-cycle": lambda a, b, c, e: k(a, b) * k(b, c) * k(c, e) * k(e, a),
    }[name]
    view = sb.UStatistic(kernel, sb.Normal(0)).at()
    view(x[:20])
    return lambda: view(x)


def prepare_graph_sum_peer(name):
    from sklearn.metrics.pairwise import rbf_kernel
    from u_stats import ustat

    (x,) = draw_samples(1000)
    factors = SHAPES[name].count(",") + 1

    def run_workload(rows=x):
        return ustat([rbf_kernel(rows, gamma=0.05)] * factors, f"{SHAPES[name]}->")

    run_workload(x[:20])
    return run_workload


CASES = [
    Case(
        "MMD of 20,000 rows",
        partial(prepare_mmd, 20000, 20000),
        partial(prepare_mmd_peer, 20000),
        3,
        None,
        100,
    ),
    Case("MMD of 200,000 rows", partial(prepare_mmd, 200000, 200000), megabytes=100),
    Case("MMD of 7,000 rows against 90,000", partial(prepare_mmd, 7000, 90000), megabytes=100),
    Case("estimates for the MMD of 5,000 rows", partial(prepare_estimate, 5000), megabytes=100),
    Case(
        "median bandwidth of 10,000 rows",
        partial(prepare_bandwidth, 10000),
        partial(prepare_bandwidth_peer, 10000),
        2,
        None,
        100,
    ),
    *(
        Case(
            f"{s} sum of 1,000 rows",
            partial(prepare_graph_sum, s),
            partial(prepare_graph_sum_peer, s),
            2,
        )
        for s in SHAPES
    ),
]
