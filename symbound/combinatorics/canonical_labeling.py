"""Canonical labels for the vertices of a colored hypergraph, by color refinement.

An edge is an integer kind and a tuple of groups of vertices. The order of the groups matters, and
the order within a group does not: an undirected edge is one group, and a directed edge is two.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

type Hyperedge[V] = tuple[int, Sequence[Sequence[V]]]
type LabeledEdge = tuple[int, list[list[int]]]


def canonicalize_edges[V](
    edges: Sequence[Hyperedge[V]], colors: Mapping[V, int]
) -> list[LabeledEdge]:
    """The same sorted edges on the labels 0, 1, ... for all isomorphic hypergraphs."""
    return min(
        _relabel_edges(edges, labels.__getitem__) for labels in iterate_labelings(edges, colors)
    )


def iterate_labelings[V](
    edges: Sequence[Hyperedge[V]], colors: Mapping[V, int]
) -> Iterator[dict[V, int]]:
    """Each labeling that breaks the ties left by refinement. Labels increase with `colors`."""
    ranks = _refine_colors(edges, colors)
    tied_rank = next((a for a, b in pairwise(sorted(ranks.values())) if a == b), None)
    if tied_rank is None:
        yield ranks
        return
    chosen: list[V] = []
    for v in ranks:
        if ranks[v] == tied_rank and not any(_can_swap_vertices(edges, u, v) for u in chosen):
            chosen.append(v)
            yield from iterate_labelings(edges, {u: 2 * r + (u != v) for u, r in ranks.items()})


def _refine_colors[V](edges: Sequence[Hyperedge[V]], colors: Mapping[V, int]) -> dict[V, int]:
    """Split the color classes by their incident edges until none splits, and rank them.

    A hash collision only leaves a class unsplit, which the search over ties then resolves.
    """
    signatures: dict[V, tuple[int, int]] = {v: (color, 0) for v, color in colors.items()}
    class_count = 0
    while class_count < (class_count := len(set(signatures.values()))) < len(colors):
        weights = {v: hash(signature) ** 2 for v, signature in signatures.items()}
        sums = weights.copy()
        for kind, groups in edges:
            digest = kind
            for group in groups:
                for v in group:
                    digest += weights[v]
                digest = hash((digest, 1))
            for group in groups:
                digest = hash((digest, 2))
                for v in group:
                    sums[v] += digest
        signatures = {v: (color, sums[v]) for v, color in colors.items()}
    ranks = {signature: k for k, signature in enumerate(sorted(set(signatures.values())))}
    return {v: ranks[signature] for v, signature in signatures.items()}


def _can_swap_vertices[V](edges: Sequence[Hyperedge[V]], u: V, v: V) -> bool:
    """Whether exchanging two vertices is an automorphism."""
    incident = [edge for edge in edges if any(u in group or v in group for group in edge[1])]
    labels = {w: k for k, w in enumerate({w for _, groups in incident for g in groups for w in g})}
    labels |= {u: -1, v: -2}
    swapped = labels | {u: -2, v: -1}
    return _relabel_edges(incident, labels.__getitem__) == _relabel_edges(
        incident, swapped.__getitem__
    )


def _relabel_edges[V](
    edges: Sequence[Hyperedge[V]], get_label: Callable[[V], int]
) -> list[LabeledEdge]:
    return sorted((kind, [sorted(map(get_label, g)) for g in groups]) for kind, groups in edges)
