"""The approximations of a statistic that has a formula for each cumulant."""

import math

from symbound.approximation.approximation_source import ApproximationSource
from symbound.errors import try_derive
from symbound.numeric.model_instance import HasCumulants, ModelInstance


class CumulantApproximations(ApproximationSource):
    instance: ModelInstance[HasCumulants]

    def compute_cumulant(self, order: int) -> float | None:
        value = try_derive(lambda: self.instance.compute_number(lambda m: m.cumulant(order)))
        return value if value is not None and abs(value) < math.inf else None
