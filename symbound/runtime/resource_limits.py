"""Limits on one operation in compiled code, which neither a timeout nor Ctrl-C can interrupt."""

from symbound.errors import TooLarge
from symbound.runtime.timeout import require_time

MAX_OPERATION_BYTES = 1 << 29
# An operation that is predicted to be shorter than this may start just before the deadline.
MAX_OVERSHOOT_SECONDS = 0.5
# Measured seconds over the cube of a matrix's size: for LAPACK, and for a product of 128-bit balls.
EIGEN_STEP_SECONDS, INVERSE_STEP_SECONDS, BALL_STEP_SECONDS = 1.8e-10, 6e-11, 1e-8


def require_resources(operation: str, byte_count: float, seconds: float = 0.0) -> None:
    """Raise if the predicted `byte_count` or `seconds` of `operation` exceeds its limit."""
    if byte_count > MAX_OPERATION_BYTES:
        raise TooLarge(
            f"{operation} would take more memory than the limit for one operation, "
            f"{MAX_OPERATION_BYTES >> 20} MB"
        )
    if seconds > MAX_OVERSHOOT_SECONDS:
        require_time(seconds - MAX_OVERSHOOT_SECONDS)


def require_cubic_time(size: int, seconds_per_step: float) -> None:
    """Raise if an O(size^3) matrix operation is predicted to end after the deadline."""
    require_resources("an operation on matrices", 0, size**3 * seconds_per_step)
