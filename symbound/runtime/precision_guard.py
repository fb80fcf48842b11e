"""Keeps overlapping or interrupted calls from changing mpmath's working precision.

That precision is one setting for all threads, and SymPy raises and restores it around each
numerical evaluation. If two threads interleave these steps, the last to finish restores the raised
value. mpmath also does not restore it in a `finally` everywhere, so a timeout can leave it raised.
"""

import os
import threading

from mpmath import mp


class _PrecisionGuard:
    """The first call to enter saves the precision, and the last to exit restores it if needed."""

    def __init__(self) -> None:
        self.reset_state()

    def reset_state(self) -> None:
        self.lock = threading.Lock()
        self.thread_ids: list[int] = []
        self.precision, self.needs_restore = mp.prec, False

    def __enter__(self) -> None:
        with self.lock:
            if not self.thread_ids:
                self.precision, self.needs_restore = mp.prec, False
            self.thread_ids.append(threading.get_ident())
            self.needs_restore |= self.thread_ids[0] != self.thread_ids[-1]

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        with self.lock:
            # A forked child resets the list while the call that forked it is still open.
            if (thread_id := threading.get_ident()) in self.thread_ids:
                self.thread_ids.remove(thread_id)
            self.needs_restore |= error_type is not None
            if self.needs_restore and not self.thread_ids:
                mp.prec = self.precision


precision_guard = _PrecisionGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=precision_guard.reset_state)
