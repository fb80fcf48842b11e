"""Canonical forms against a search over all permutations."""

from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from symbound.combinatorics.canonical_labeling import canonicalize_edges

VERTICES = range(5)
groups = st.lists(st.sampled_from(VERTICES), min_size=1, max_size=2)
hypergraphs = st.lists(
    st.tuples(st.integers(0, 1), st.lists(groups, min_size=1, max_size=2)), max_size=7
)


def permute_vertices(edges, labels):
    return sorted((kind, [sorted(labels[v] for v in g) for g in groups]) for kind, groups in edges)


@given(hypergraphs, st.permutations(VERTICES))
def test_canonical_form_is_an_isomorphic_copy_that_ignores_the_labels(edges, labels):
    colors = dict.fromkeys(VERTICES, 0)
    canonical = canonicalize_edges(edges, colors)
    assert canonical == canonicalize_edges(permute_vertices(edges, labels), colors)
    assert any(canonical == permute_vertices(edges, p) for p in permutations(VERTICES))


@given(st.permutations(range(7)))
def test_search_separates_vertices_that_refinement_cannot(labels):
    triangle_and_square = [(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 6), (6, 3)]
    edges, colors = [(0, [edge]) for edge in triangle_and_square], dict.fromkeys(range(7), 0)
    cycle = [(0, [(v, (v + 1) % 7)]) for v in range(7)]
    assert canonicalize_edges(edges, colors) == canonicalize_edges(
        permute_vertices(edges, labels), colors
    )
    assert canonicalize_edges(edges, colors) != canonicalize_edges(cycle, colors)
