"""Greedy orders in which to sum a product of factors over its indices.

The scope of a factor is the collection of the indices on which it depends.
"""

from collections.abc import Callable, Collection, Iterable
from itertools import combinations

type ScopedFactor[T] = tuple[T, set[int]]


def choose_next_index(
    scopes: Iterable[Collection[int]], candidates: Iterable[int]
) -> tuple[int, list[int]]:
    """The first candidate with the fewest neighbors, and its sorted neighbors."""
    neighbors: dict[int, set[int]] = {index: {index} for index in candidates}
    for scope in scopes:
        for index in neighbors.keys() & scope:
            neighbors[index].update(scope)
    index = min(neighbors, key=lambda candidate: len(neighbors[candidate]))
    return index, sorted(neighbors[index] - {index})


def contract_factor_pairs[T](
    factors: list[ScopedFactor[T]],
    estimate_cost: Callable[[ScopedFactor[T], ScopedFactor[T]], int],
    contract: Callable[[list[ScopedFactor[T]], set[int]], T],
) -> T:
    """Contract the cheapest two factors that share an index, until one is left.

    `contract(operands, indices)` multiplies its operands and eliminates those indices.
    """

    def contract_selected(selected: Collection[int]) -> ScopedFactor[T]:
        scope = {*factors[k][1] for k in selected}
        remaining = {*indices for k, (_, indices) in enumerate(factors) if k not in selected}
        return contract([factors[k] for k in selected], scope - remaining), scope & remaining

    factors = [contract_selected([k]) for k in range(len(factors))]
    while len(factors) > 1:
        pairs = list(combinations(range(len(factors)), 2))
        adjacent = [(j, k) for j, k in pairs if factors[j][1] & factors[k][1]]
        best = min(adjacent or pairs, key=lambda pair: estimate_cost(*(factors[k] for k in pair)))
        factors = [*(f for k, f in enumerate(factors) if k not in best), contract_selected(best)]
    return factors[0][0]
