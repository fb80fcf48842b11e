"""The constraints that relate more than three values: Gram matrices and power sums.

Inner products, traces and moments are entries of Gram matrices, which are positive semidefinite
and whose rank is at most the dimension. Each principal submatrix without missing entries is tested.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symbound.algebra.array_atoms import (
    AtomProduct,
    NamedArraySymbol,
    get_product_sort_key,
    transpose_product,
)
from symbound.algebra.binding import RELATIVE_TOLERANCE
from symbound.algebra.scalar_contractions import InnerProduct, TraceOfProduct
from symbound.errors import InvalidValue
from symbound.numeric.term_values import SizedValue, TermValues


def validate_hankel_matrix(moments: Sequence[sp.Expr], values: TermValues) -> None:
    """Raise unless the central moments (1, 0, mu_2, ...) that have values are those of a law."""
    orders = range((len(moments) + 1) // 2)
    _validate_gram_matrix(orders, lambda i, j: moments[i + j], None, values, "no law has")
    if len(moments) <= 2 or not (variance := values.compute_value(moments[2])):
        return
    for moment in moments[3:]:
        if (term_value := values.compute_value(moment)) and np.any(
            term_value.value * (variance.value == 0)
        ):
            raise InvalidValue(f"no law has these moments: the variance is 0, and {moment} is not")


def validate_products(
    terms: Collection[sp.Expr], covariances: Collection[NamedArraySymbol], values: TermValues
) -> None:
    """Raise unless some vectors and matrices have the inner products and traces in `terms`."""
    products = [
        t for t in terms if isinstance(t, InnerProduct | TraceOfProduct) and _has_one_dimension(t)
    ]
    for dim in {term.args[0].shape[0] for term in products}:
        for product_type, rank in ((InnerProduct, dim), (TraceOfProduct, dim**2)):
            factor_lists = [
                t.args for t in products if type(t) is product_type and t.args[0].shape[0] == dim
            ]
            halves = {
                half
                for factors in factor_lists
                for half in _split_product(factors, product_type is InnerProduct)
            }
            used_covariances = [
                matrix
                for matrix in covariances
                if any(matrix in factors for factors in factor_lists)
            ]
            for metric in ((), *((matrix,) for matrix in used_covariances)):
                build_entry = partial(_build_product, product_type, dim, metric)
                subject = f"no vectors and matrices in dimension {dim} have"
                _validate_gram_matrix(
                    sorted(halves, key=get_product_sort_key), build_entry, rank, values, subject
                )
    for matrix in {term.args[0] for term in products if isinstance(term, TraceOfProduct)}:
        _validate_power_sums((matrix,), matrix in covariances, values)
        _validate_power_sums((matrix, *transpose_product((matrix,))), True, values)


def _has_one_dimension(term: sp.Expr) -> bool:
    return len({size for atom in term.args for size in atom.shape}) == 1


def _split_product(factors: AtomProduct, is_inner: bool) -> Iterator[AtomProduct]:
    """The vectors or matrices of which `factors` is an inner product."""
    for index in range(is_inner, len(factors) + (not is_inner)):
        yield transpose_product(factors[:index])
        yield factors[index:]


def _build_product(
    product_type: type, dim: sp.Expr, metric: AtomProduct, left: AtomProduct, right: AtomProduct
) -> sp.Expr:
    factors = (*transpose_product(left), *metric, *right)
    return product_type(*factors) if factors else dim


def _validate_gram_matrix[T](
    items: Sequence[T],
    build_entry: Callable[[T, T], sp.Expr],
    max_rank: sp.Expr | None,
    values: TermValues,
    subject: str,
) -> None:
    items = [item for item in items if values.compute_value(build_entry(item, item))]
    entries: dict[tuple[int, int], tuple[sp.Expr, SizedValue]] = {}
    for i, j in combinations_with_replacement(range(len(items)), 2):
        if term_value := values.compute_value(entry := build_entry(items[i], items[j])):
            entries[i, j] = entries[j, i] = entry, term_value
    rank = None if max_rank is None else values.compute_value(max_rank)
    for indices in (
        _find_cliques(frozenset(range(len(items))), entries.keys()) if len(items) > 1 else ()
    ):
        cells = [entries[i, j] for i in indices for j in indices]
        flat = np.stack(
            np.broadcast_arrays(*(term_value.value for _, term_value in cells)), axis=-1
        )
        gram = flat.reshape(*flat.shape[:-1], len(indices), len(indices))
        if not _is_gram_matrix(gram, np.inf if rank is None else rank.value):
            description = values.describe_values(
                *(entry for entry, _ in cells), sp.S(max_rank or 0)
            )
            noun = "moments" if max_rank is None else "products"
            raise InvalidValue(
                f"{subject} these {noun}{': ' * bool(description)}{description}. Their Gram "
                "matrix must be positive semidefinite"
                f"{'' if rank is None else ', with no excess rank'}"
            )


def _find_cliques(
    vertices: frozenset[int], edges: Collection[tuple[int, int]]
) -> Iterator[tuple[int, ...]]:
    """Sets of mutually adjacent vertices, among which are all of the maximal ones."""
    if not vertices:
        yield ()
        return
    neighbors = {i: {j for j in vertices if j != i and (i, j) in edges} for i in vertices}
    pivot = max(vertices, key=lambda i: len(neighbors[i]))
    for vertex in sorted(vertices - neighbors[pivot]):
        rest = _find_cliques(vertices & neighbors[vertex], edges)
        yield from ((vertex, *clique) for clique in rest)
        vertices -= {vertex}


def _is_gram_matrix(gram: NDArray[np.longdouble], max_rank: NDArray[np.longdouble] | float) -> bool:
    norms = np.sqrt(np.abs(gram.diagonal(0, -2, -1)))
    norms += norms == 0
    with np.errstate(all="ignore"):
        scaled = (gram / norms[..., None] / norms[..., None, :]).astype(float)
    if not scaled.size or not np.isfinite(scaled).all():
        return True
    eigenvalues = np.linalg.eigvalsh(scaled)
    tolerance = RELATIVE_TOLERANCE * gram.shape[-1]
    ranks = np.count_nonzero(eigenvalues > tolerance, axis=-1)
    return bool(eigenvalues.min() >= -tolerance and np.all(ranks <= max_rank))


def _validate_power_sums(factors: AtomProduct, is_semidefinite: bool, values: TermValues) -> None:
    """Newton's identities give the elementary symmetric polynomials e_k of the eigenvalues.

    They are zero for k above the dimension, and nonnegative for a semidefinite matrix.
    """
    dim = values.compute_value(factors[0].shape[0])
    traces: list[sp.Expr] = []
    one = np.ones((), np.longdouble)
    elementary = [SizedValue(one, one)]
    power_sums: list[SizedValue] = []
    while (trace := TraceOfProduct(*factors * (len(traces) + 1))) in values.values:
        if not (term_value := values.compute_value(trace)):
            return
        traces.append(trace)
        power_sums.append(term_value)
        pairs, k = list(zip(reversed(elementary), power_sums, strict=True)), len(traces)
        value = np.asarray(sum((-1) ** i * e.value * p.value for i, (e, p) in enumerate(pairs)) / k)
        size = np.asarray(sum(e.size * p.size for e, p in pairs) / k)
        elementary.append(last := SizedValue(value, size))
        excess = SizedValue(value * (dim is not None and dim.value < k), last.size)
        if excess.is_nonzero or (is_semidefinite and last.is_negative):
            description = values.describe_values(*traces, factors[0].shape[0])
            raise InvalidValue(
                f"no eigenvalues of {factors[0]} have these power sums: {description}"
            )
