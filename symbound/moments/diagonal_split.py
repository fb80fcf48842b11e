"""An average over all indices as a sum of averages over distinct indices, and the inverse."""

from collections import Counter
from collections.abc import Iterator
from math import factorial, prod

import sympy as sp
from sympy.utilities.iterables import multiset_partitions

from symbound.algebra.kernel import Kernel, create_variable
from symbound.errors import NotApplicable, TooLarge, truncate_text
from symbound.moments.kernel_average import KernelAverage, Sample, count_index_tuples
from symbound.moments.symmetrization import group_exchangeable_arguments
from symbound.runtime.cache import cache_results

MAX_DIAGONAL_COUNT = 250


def split_by_diagonals(kernel: Kernel, samples: tuple[Sample, ...]) -> Iterator[KernelAverage]:
    """The averages over distinct indices that add up to the average over all, the largest first."""
    partitions = sorted(
        _iterate_argument_partitions(kernel, samples), key=lambda pair: -len(pair[0])
    )
    if len(partitions) > MAX_DIAGONAL_COUNT:
        raise TooLarge(
            f"the kernel has {len(partitions):,} diagonals; the limit is {MAX_DIAGONAL_COUNT}"
        )
    total_tuple_count = sp.Mul(*(sample.size for sample in samples))
    for blocks, multiplicity in partitions:
        block_samples = tuple(samples[block[0]] for block in blocks)
        if count_index_tuples(block_samples) != 0:
            yield KernelAverage(
                multiplicity * count_index_tuples(block_samples) / total_tuple_count,
                restrict_to_diagonal(kernel, blocks),
                block_samples,
            )


def _iterate_argument_partitions(
    kernel: Kernel, samples: tuple[Sample, ...]
) -> Iterator[tuple[list[list[int]], int]]:
    """The partitions of the arguments, up to the kernel's symmetry, with their multiplicities."""
    groups = group_exchangeable_arguments(kernel, samples)
    permutation_count = prod(factorial(len(group)) for group in groups)
    for group_partition in multiset_partitions(
        [c for c, group in enumerate(groups) for _ in group]
    ):
        position_iterators = [iter(group) for group in groups]
        blocks = sorted(
            sorted(next(position_iterators[c]) for c in block) for block in group_partition
        )
        if all(samples[p] == samples[block[0]] for block in blocks for p in block):
            repeats = [Counter(map(tuple, group_partition)), *map(Counter, group_partition)]
            yield (
                blocks,
                permutation_count // prod(factorial(k) for r in repeats for k in r.values()),
            )


def restrict_to_diagonal(kernel: Kernel, blocks: list[list[int]]) -> Kernel:
    """The kernel with one argument for each block of its argument positions."""
    variables = tuple(create_variable(kernel.shapes[block[0]], i) for i, block in enumerate(blocks))
    variable_by_position = {p: v for v, block in zip(variables, blocks, strict=True) for p in block}
    expr = kernel.substitute_variables([variable_by_position[p] for p in range(kernel.degree)])
    if len(blocks) < kernel.degree and _is_undefined(expr):
        raise NotApplicable(
            f"the kernel {truncate_text(kernel)} is undefined where arguments are equal, so it has "
            "no V-statistic; use sb.UStatistic, or give it a value there with sp.Piecewise"
        )
    return Kernel(variables, expr)


def _is_undefined(expr: sp.Expr) -> bool:
    if expr.is_Piecewise:
        return False
    return expr in (sp.nan, sp.zoo, sp.oo, -sp.oo) or (
        (expr.is_Add or expr.is_Mul) and any(map(_is_undefined, expr.args))
    )


@cache_results(maxsize=64)
def remove_diagonals(averages: tuple[KernelAverage, ...]) -> tuple[KernelAverage, ...]:
    """The U-statistics of their kernels if `averages` sum to V-statistics; else `averages`."""
    remaining_weights = {(a.kernel, a.samples): a.weight for a in averages if a.samples}
    u_statistics = []
    while remaining_weights:
        kernel, samples = largest_key = max(remaining_weights, key=lambda key: len(key[1]))
        try:
            off_diagonal, *diagonals = split_by_diagonals(kernel, samples)
        except NotApplicable, TooLarge:
            return averages
        u_statistics.append(
            KernelAverage(
                sp.cancel(remaining_weights.pop(largest_key) / off_diagonal.weight), kernel, samples
            )
        )
        for diagonal in diagonals:
            actual_weight = remaining_weights.pop((diagonal.kernel, diagonal.samples), 0)
            residual = sp.cancel(actual_weight - u_statistics[-1].weight * diagonal.weight)
            if residual != 0:
                return averages
    return (
        tuple(u_statistics)
        if len(u_statistics) < sum(bool(a.samples) for a in averages)
        else averages
    )
