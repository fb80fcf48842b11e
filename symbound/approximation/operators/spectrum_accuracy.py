"""The measured error of a discretised spectrum.

A discretisation is compared with three coarser ones, down to half its nodes on each axis. That
cannot reveal what all of them miss, such as a narrow peak or a rare event. The exact cycle moments
do: if the sum of the r-th powers of the eigenvalues is short by more than the discretisations
differ, the excess D may hide an eigenvalue of size D^(1/r).
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symbound.approximation.spectrum import OperatorSpectrum
from symbound.errors import TooLarge

# Errors relative to the largest eigenvalue: refinement stops at the first, and above the second
# the spectrum is refused.
TARGET_RELATIVE_ERROR, MAX_RELATIVE_ERROR = 1e-3, 0.1
REFINEMENT_RATIO, COMPARED_LEVEL_COUNT, SAFETY_FACTOR = 2 ** (1 / 3), 3, 3
# The relative accuracy of a cycle moment, and of a spectrum that is exact but for rounding.
ROUNDING_TOLERANCE = 1e-9

# The exact cycle moment of an even length, or None if it is unavailable.
type CycleMoment = Callable[[int], float | None]


@dataclass(frozen=True)
class Discretization:
    """`compute_spectrum(fineness)` scales the node count of each axis by `fineness`.

    It returns None if that is infeasible. `max_fineness` limits the cost. `get_spacing` is given
    for evenly spaced nodes, whose error is usually proportional to the square of the spacing.
    """

    compute_spectrum: Callable[[float], OperatorSpectrum | None]
    max_fineness: float = 1.0
    get_spacing: Callable[[float], float] | None = None

    def compute_rough_spectrum(self) -> OperatorSpectrum | None:
        """The spectrum at the default fineness. Its error is not measured."""
        if (fine := self.compute_spectrum(1)) is None or self.get_spacing is None:
            return fine
        coarse = self.compute_spectrum(0.5)
        return coarse and _extrapolate_spectrum(
            fine, coarse, self.get_spacing(0.5) / self.get_spacing(1)
        )

    def measure_spectra(self, count: int, cycle_moment: CycleMoment) -> Iterator[OperatorSpectrum]:
        """Ever finer spectra, each with the `error` of its `count` largest eigenvalues."""
        raw_spectra: list[OperatorSpectrum] = []
        extrapolated: list[OperatorSpectrum] = []
        level = -COMPARED_LEVEL_COUNT - (self.get_spacing is not None)
        while (fineness := REFINEMENT_RATIO**level) <= self.max_fineness * 1.001:
            if (spectrum := self.compute_spectrum(fineness)) is None:
                return
            if spectrum.exact:
                yield add_cycle_error(spectrum, cycle_moment, {})
                return
            if raw_spectra and self.get_spacing:
                ratio = self.get_spacing(fineness / REFINEMENT_RATIO) / self.get_spacing(fineness)
                extrapolated.append(_extrapolate_spectrum(spectrum, raw_spectra[-1], ratio))
            raw_spectra.append(spectrum)
            if level >= 0:
                measured = (
                    _compare_levels(s, count, cycle_moment)
                    for s in (raw_spectra, extrapolated)
                    if s
                )
                yield min(measured, key=lambda candidate: candidate.error)
            level += 1


def _extrapolate_spectrum(
    fine: OperatorSpectrum, coarse: OperatorSpectrum, spacing_ratio: float
) -> OperatorSpectrum:
    """Richardson's step, for the eigenvalues that have begun to converge."""
    changes = np.zeros(len(fine.eigenvalues))
    for sign in (1, -1):
        # An eigenvalue is matched by its rank among those of its sign.
        fine_indices, coarse_indices = (
            np.flatnonzero(sign * s.eigenvalues > 0) for s in (fine, coarse)
        )
        ranks = np.cumsum(fine.multiplicities[fine_indices]) - fine.multiplicities[fine_indices] / 2
        matches = np.cumsum(coarse.multiplicities[coarse_indices]).searchsorted(ranks)
        changes[fine_indices] = (
            fine.eigenvalues[fine_indices]
            - np.append(coarse.eigenvalues[coarse_indices], 0)[matches]
        )
    steps = changes / (spacing_ratio**2 - 1)
    steps[np.abs(steps) > 0.02 * np.abs(fine.eigenvalues)] = 0
    order = np.argsort(-np.abs(fine.eigenvalues + steps), kind="stable")
    return replace(
        fine,
        eigenvalues=(fine.eigenvalues + steps)[order],
        multiplicities=fine.multiplicities[order],
        loadings=fine.loadings[order],
    )


def _compare_levels(
    levels: Sequence[OperatorSpectrum], count: int, cycle_moment: CycleMoment
) -> OperatorSpectrum:
    """The last of the `levels`, with the error that its distance from the others implies."""
    *coarse, fine = levels[-COMPARED_LEVEL_COUNT - 1 :]
    distance = max(compute_distance(fine, other, count) for other in coarse)
    cycle_errors = {
        r: SAFETY_FACTOR
        * max(abs(fine.compute_cycle_moment(r) - other.compute_cycle_moment(r)) for other in coarse)
        for r in (2, 4)
    }
    measured = replace(fine, error=fine.error + SAFETY_FACTOR * distance)
    return add_cycle_error(measured, cycle_moment, cycle_errors)


def compute_distance(first: OperatorSpectrum, second: OperatorSpectrum, count: int) -> float:
    """The largest difference between the `count` leading eigenvalues, matched by sign and rank."""
    differences = [0.0]
    for sign in (1, -1):
        length = max(int((sign * s.list_eigenvalues(count) > 0).sum()) for s in (first, second))
        first_values, second_values = (s.list_eigenvalues(length, sign) for s in (first, second))
        differences.append(np.abs(first_values - second_values).max(initial=0))
    return float(max(differences))


def add_cycle_error(
    spectrum: OperatorSpectrum, cycle_moment: CycleMoment, cycle_errors: Mapping[int, float]
) -> OperatorSpectrum:
    """`spectrum`, with the error that the exact cycle moments reveal added to its own.

    `cycle_errors` holds the measured errors of its own power sums, by exponent.
    """
    errors = []
    for r in (2, 4):
        if (exact := cycle_moment(r)) is None:
            break
        if exact > 0:
            deficit = max(
                abs(exact - spectrum.compute_cycle_moment(r)) - ROUNDING_TOLERANCE * exact, 0
            )
            unexplained = max(deficit - cycle_errors.get(r, 0), 0)
            errors.append(spectrum.radius * deficit / (r * exact) + unexplained ** (1 / r))
            if errors[-1] <= max(spectrum.error, TARGET_RELATIVE_ERROR * spectrum.radius):
                break
    error = spectrum.error + min(errors, default=0) + 1e-12 * spectrum.radius
    is_exact = spectrum.exact and error <= ROUNDING_TOLERANCE * spectrum.radius
    return replace(spectrum, error=error, exact=is_exact)


def get_relative_error(spectrum: OperatorSpectrum | None) -> float:
    """The error over the largest eigenvalue. An inexact spectrum of zeros carries no evidence."""
    if spectrum is None or not spectrum.radius:
        return 0.0 if spectrum and spectrum.exact else math.inf
    return spectrum.error / spectrum.radius


def find_most_accurate_spectrum(candidates: Iterable[OperatorSpectrum]) -> OperatorSpectrum | None:
    """The first of the `candidates` that reaches the target error, or else the best of them."""
    best = None
    for candidate in candidates:
        best = min(best, candidate, key=get_relative_error)
        if get_relative_error(best) <= TARGET_RELATIVE_ERROR:
            break
    return best


def require_accuracy(spectrum: OperatorSpectrum | None, count: int) -> OperatorSpectrum:
    """`spectrum`, unless the error of its `count` largest eigenvalues is too large."""
    if spectrum is None or not (error := get_relative_error(spectrum)) <= MAX_RELATIVE_ERROR:
        measured = "" if spectrum is None else f" (the measured error is {error:.2g} of it)"
        raise TooLarge(
            f"no method resolves the {count} largest eigenvalue(s) to {MAX_RELATIVE_ERROR:g} of "
            f"the largest{measured}: the kernel is too narrow, the tails are too heavy or the "
            "dimension is too high"
        )
    return spectrum
