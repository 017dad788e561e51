"""Whether a design is worth training: it must be within the user's limits, and the budget's."""

import math
from collections import defaultdict

from wattnas.budget.plan import BudgetPlan
from wattnas.deploy.cost_models import UnmeasuredError
from wattnas.evaluation.costs import CostRecorder
from wattnas.fitted import LATENCY_SPREAD
from wattnas.runs.records import Limits
from wattnas.spaces.space import Design

_TIMING_MARGIN = 1.05  # so that a finalist is still within a limit when it is measured again


class Admission:
    """Designs up to the training cost `modest` are affordable, however small the budget is."""

    def __init__(
        self, limits: Limits, plan: BudgetPlan, costs: CostRecorder, modest: float
    ) -> None:
        self._limits, self._plan, self._costs, self._modest = limits, plan, costs, modest
        # From this training cost on, no network of a family meets the timed limits.
        self._hopeless: dict[str | None, float] = defaultdict(lambda: math.inf)
        self._timed_usage: dict[str, float] = {}

    def usage(self, design: Design, *, timed: bool = True) -> float:
        """Return the largest share of any limit that `design` takes. See `Evaluator.usage`."""
        limits, cost = self._limits, design.training_cost or 0
        affordable = max(self._plan.affordable_training_cost(design), self._modest)
        counted = max(limits.counted_usage(design), cost / affordable)
        if design.architecture not in self._timed_usage:
            likely = max(counted, cost / self._hopeless[design.backbone])
            if likely > 1 or not (timed and (limits.joules or limits.seconds)):
                return likely
            try:
                [reading] = self._costs.model.estimate(self._costs.files(design.architecture))
                usage = limits.usage(design, reading)
            except UnmeasuredError:
                usage = math.inf
            self._timed_usage[design.architecture] = usage * _TIMING_MARGIN
            if 1 < usage < math.inf:
                hopeless = min(self._hopeless[design.backbone], LATENCY_SPREAD * cost / usage)
                self._hopeless[design.backbone] = hopeless
        return max(counted, self._timed_usage[design.architecture])
