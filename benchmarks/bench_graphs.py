"""Variances of subgraph counts, and counts in a dense graph against NetworkX and u-stats."""

from functools import partial

import numpy as np
import sympy as sp

from benchmarks.measure import Case, load_symbound

TRIANGLE, SQUARE = [(0, 1), (1, 2), (0, 2)], [(0, 1), (1, 2), (2, 3), (0, 3)]


def prepare_variance(index, blocks):
    import networkx as nx

    sb, graph = load_symbound(), nx.graph_atlas(index)
    matrix = [[0.91, 0.23, 0.17], [0.23, 0.57, 0.31], [0.17, 0.31, 0.73]]
    graphon = sb.BlockModel([0.2, 0.3, 0.5], matrix) if blocks else sp.Symbol("p", positive=True)
    count = sb.SubgraphCount
    return lambda: count(graph, graphon).variance


def draw_dense_graph(size):
    upper = np.triu(np.random.default_rng(0).random((size, size)) < 0.5, 1)
    return (upper | upper.T).astype(float)


def prepare_count(edges, size):
    view, matrix = load_symbound().SubgraphCount(edges, 0.5).at(n=size), draw_dense_graph(size)
    view(draw_dense_graph(10))
    return lambda: view(matrix)


def prepare_u_stats_count(edges, size):
    from u_stats import ustat

    def count_copies(matrix):
        return ustat([matrix] * len(edges), [list(edge) for edge in edges], average=False)

    matrix = draw_dense_graph(size)
    count_copies(draw_dense_graph(10))
    return lambda: count_copies(matrix)


def prepare_networkx_count(size):
    """NetworkX has no count of 4-cycles but to list them, which does not finish at this size."""
    import networkx as nx

    graph = nx.from_numpy_array(draw_dense_graph(size))
    return lambda: sum(nx.triangles(graph).values()) // 3


# Slow graphs of the atlas on five vertices and on six, and the complete ones.
CASES = [
    Case(
        f"variance for atlas graph {index} under {'three blocks' if blocks else 'G(n, p)'}",
        partial(prepare_variance, index, blocks),
        within=seconds,
    )
    for index, seconds in [(49, 1), (52, 1), (202, 20), (208, 20)]
    for blocks in (False, True)
]
CASES += [
    Case(
        f"{name} among {size} vertices, u-stats",
        *(partial(f, h, size) for f in (prepare_count, prepare_u_stats_count)),
        2,
    )
    for name, h in [("triangles", TRIANGLE), ("4-cycles", SQUARE)]
    for size in (1000, 1300)
]
CASES.append(
    Case(
        "triangles among 1000 vertices, NetworkX",
        partial(prepare_count, TRIANGLE, 1000),
        partial(prepare_networkx_count, 1000),
        2,
    )
)
