"""Contractions of one or two symmetric tensors, written with partial traces and norms.

S(A, v, .) has the matrix A in two of its slots, the vector v in one, and one slot open. A subscript
on a norm or a scalar product is the matrix inserted between each pair of open slots.
"""

from collections import Counter
from collections.abc import Callable

from symbound.algebra.array_atoms import AtomProduct, transpose_product


def format_tensor_application(
    name: str, trace_count: int, filled: list[str], free: int, latex: bool
) -> str:
    """A tensor, traced over some pairs of axes, with some slots `filled` and some `free`."""
    for _ in range(trace_count):
        name = rf"\operatorname{{tr}}({name})" if latex else f"trace({name})"
    slots = [*filled, *[r"\cdot" if latex else "."] * free]
    return f"{name}({', '.join(slots)})" if filled else name


def format_with_partial_traces(
    factors: list[tuple[AtomProduct, tuple[int, ...]]],
    format_product: Callable[[AtomProduct], str],
    latex: bool,
) -> str | None:
    """The contraction in this notation, or None if only a sum over indices can express it."""
    tensors = [(product, indices) for product, indices in factors if len(indices) > 2]
    index_counts = Counter(i for _, indices in factors for i in indices)
    if len(tensors) not in (1, 2) or set(index_counts.values()) != {2}:
        return None
    owners = {
        i: {k for k, (_, indices) in enumerate(tensors) if i in indices} for i in index_counts
    }
    links: list[AtomProduct] = [() for owner in owners.values() if len(owner) == 2]
    filled: list[list[str]] = [[] for _ in tensors]
    for product, indices in (factor for factor in factors if len(factor[1]) < 3):
        adjacent = set[int]().union(*(owners[i] for i in indices))
        if len(adjacent) == 2:
            links.append(product)
        else:
            filled[adjacent.pop()].append(format_product(product))
    first, *second = (
        format_tensor_application(
            format_product(product),
            len(indices) - len(set(indices)),
            sorted(slots),
            len(links),
            latex,
        )
        for (product, indices), slots in zip(tensors, filled, strict=True)
    )
    if not second:
        return first
    if len(set(links)) > 1 or links[0] != transpose_product(links[0]):
        return None
    metric = format_product(links[0]) if links[0] else ""
    if latex:
        subscript = f"_{{{metric}}}" if metric else ""
        if first == second[0]:
            return rf"\lVert {first} \rVert{subscript}^{{2}}"
        return rf"\langle {first}, {second[0]} \rangle{subscript}"
    suffix = f", {metric})" if metric else ")"
    return (
        f"sqnorm({first}{suffix}" if first == second[0] else f"inner({first}, {second[0]}{suffix}"
    )
