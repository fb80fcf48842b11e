"""The interface that each family of statistics supplies to `NumericView`."""

from typing import Protocol

import sympy as sp

from symbound.approximation.approximation_source import ApproximationSource
from symbound.simulation.check_plan import CheckPlan
from symbound.simulation.simulator_protocol import Simulator


class NumericBackend(Protocol):
    def get_simulator(self) -> Simulator:
        """The simulator of the statistic."""

    def build_check_plan(self) -> CheckPlan:
        """The rows that `check` tests, and the experiments that estimate them."""

    def build_approximation_source(self) -> ApproximationSource:
        """The named approximations, the candidates for "auto" and the exact cumulants."""

    def get_sample_sizes(self) -> list[tuple[sp.Expr, int]]:
        """The size of each sample of the general statistic, with its smallest valid value."""
