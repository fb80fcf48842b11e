"""The smallest sample size at which a test reaches a power.

The search runs on laws without their evidence, and only its result is verified. For a discrete
statistic the power is a sawtooth in n. So the search finds where its upper envelope reaches the
target, and then scans upward for the first size at which the power itself does.
"""

import math
from collections.abc import Callable
from functools import cache

from symbound.approximation.distribution import parse_finite_float
from symbound.approximation.power_analysis import solve_sample_size, validate_probabilities
from symbound.approximation.power_planning import PowerProblem
from symbound.errors import TooLarge

MAX_SCAN_STEP_COUNT = 200
# A simulated power does not locate the size more precisely than this.
SIMULATED_SIZE_TOLERANCE = 0.01
_GEOMETRIC_SIZES = tuple(sorted({round(1.5**k) for k in range(35)}))


def find_sample_size(
    build_problem: Callable[[int], PowerProblem], power: float, kind: str, min_size: int
) -> int:
    """The size, at least `min_size`, at which `build_problem(size)` reaches `power`."""
    get_problem = cache(build_problem)
    estimate = cache(lambda size: get_problem(size).estimate_power(kind))

    def estimate_power(size: int) -> float:
        return estimate(size)[0]

    target = float(validate_probabilities(parse_finite_float(power, "the power"), "the power"))
    # Above a fixed threshold, the power may reach the target only in a range of small sizes.
    is_fixed = get_problem(min_size).level is None
    size = min_size
    try:
        if not is_fixed or estimate_power(min_size) < target:
            size = solve_sample_size(lambda size: estimate(size)[1], target, min_size)
    except TooLarge:
        sizes = (size for size in _GEOMETRIC_SIZES if size >= min_size and is_fixed)
        if not (start := next((size for size in sizes if estimate_power(size) >= target), 0)):
            raise
        size = solve_sample_size(estimate_power, target, min_size, start)
    size = _scan_upward(estimate_power, target, size)
    compute_power = cache(lambda size: float(get_problem(size).compute_power(kind)))
    if kind not in ("auto", "simulated"):
        compute_power(size)  # It raises if the named law is refuted at this size.
        return size
    is_confirmed = compute_power(size) == estimate_power(size)
    tolerance = 0 if is_confirmed else SIMULATED_SIZE_TOLERANCE
    return solve_sample_size(compute_power, target, min_size, size, tolerance)


def _scan_upward(compute_power: Callable[[int], float], target: float, size: int) -> int:
    """The first size from `size` on that reaches `target`, by damped Newton steps on each tooth."""
    previous = size - 1
    for _ in range(MAX_SCAN_STEP_COUNT):
        if (deficit := target - compute_power(size)) <= 0:
            break
        slope = compute_power(size + 1) - compute_power(size)
        step = min(0.8 * deficit / slope, size / 20) if slope > 0 else 1
        previous, size = size, size + max(math.floor(step), 1)
    return solve_sample_size(compute_power, target, previous + 1, size)
