import threading
from concurrent.futures import ThreadPoolExecutor

import mpmath

from symbound.runtime.timeout import enforce_timeout


def test_interleaved_threads_leave_the_precision_unchanged():
    first_entered, second_entered, first_exited = (threading.Event() for _ in range(3))

    @enforce_timeout
    def evaluate_first():
        with mpmath.workprec(100):
            first_entered.set()
            assert second_entered.wait(10)
        first_exited.set()

    @enforce_timeout
    def evaluate_second():
        assert first_entered.wait(10)
        with mpmath.workprec(200):
            second_entered.set()
            assert first_exited.wait(10)

    before = mpmath.mp.prec
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(evaluate_first), pool.submit(evaluate_second)]:
            future.result()
    assert mpmath.mp.prec == before
