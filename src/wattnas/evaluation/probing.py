"""Forecasting the first stage of every cut of a backbone, from a few frozen passes."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from wattnas.budget.plan import BudgetPlan
from wattnas.engine.evaluator import Forecast
from wattnas.engine.objective import log_error
from wattnas.evaluation.initialisation import backbone_donor
from wattnas.evaluation.jobs import JobRunner
from wattnas.runs.ledger import Probe
from wattnas.spaces.backbone_space import START_MODEL, BackboneSpace, Cut
from wattnas.spaces.input_sizes import InputSize
from wattnas.spaces.space import Design
from wattnas.workers.config import Failure
from wattnas.workers.loop import do_all
from wattnas.workers.train_worker import ProbeJob

logger = logging.getLogger(__name__)

_PROBED_SIDES = (64, 128)
_BEST_FORECAST = 0.994  # A thousand images cannot tell better cuts apart, so the cheapest wins.
_SLOPE_BEYOND = 0.6  # Past the larger probe, the error is taken to fall at this share of its rate.


@dataclass(frozen=True)
class Probing:
    """One pass of a backbone scores all its ends. It is made at two sizes, which give the others.

    `usage` says which designs are within the limits, so that no pass goes deeper than they do.
    """

    space: BackboneSpace
    plan: BudgetPlan
    runner: JobRunner
    usage: Callable[[Design], float]

    def run(self) -> list[Forecast]:
        """Make the probes that the run lacks, put them on record, and return all forecasts."""
        journal, ledger = self.plan.journal, self.plan.journal.ledger
        known = {(each.backbone, each.size): each for each in ledger.probes}
        deepest = sorted(self._deepest_cuts(), key=self._cost, reverse=True)
        ends = {key: len(each.accuracies) for key, each in known.items()}
        if due := [cut for cut in deepest if ends.get((cut.backbone, cut.size), 0) <= cut.end]:
            images = ledger.head_images or self.plan.choose_head_images(sum(map(self._cost, due)))
            tasks = [partial(self._probe, cut, images) for cut in due]
            made = do_all(tasks, self.plan.pool.capacity, self.plan.clock.tick)
            known |= {(each.backbone, each.size): each for each in made if each}
            journal.ledger = replace(journal.ledger, head_images=images, probes=(*known.values(),))
            journal.commit()
        return [each for name in self.space.sources for each in self._forecasts(name)]

    def _deepest_cuts(self) -> Iterator[Cut]:
        """Yield, for each size to probe, the last cut that is admitted at any size."""
        for name, source in self.space.sources.items():
            ends = reversed(range(len(source.ends)))
            cuts = (Cut(name, end, source.sizes[0]) for end in ends)
            if cut := next((c for c in cuts if self.usage(self.space.design(c)) <= 1), None):
                sizes = (_nearest(source.sizes, side) for side in _PROBED_SIDES)
                yield from (cut._replace(size=size) for size in dict.fromkeys(sizes))

    def _cost(self, cut: Cut) -> int:
        return self.space.design(cut).training_cost or 0

    def _probe(self, cut: Cut, images: int) -> Probe | None:
        text, nodes = self.space.sources[cut.backbone].last_maps(cut.size)
        donor, has_seen_them = backbone_donor(self.plan, cut.backbone), cut.backbone == START_MODEL
        job = ProbeJob(text, donor, tuple(nodes[: cut.end + 1]), images, validates=has_seen_them)
        if isinstance(result := self.runner.probe(job, self._cost(cut)), Failure):
            logger.warning(f"The probe of {cut.backbone} failed ({result.reason}).")
            return None
        return Probe(cut.backbone, cut.size, (*result,))

    def _forecasts(self, name: str) -> Iterator[Forecast]:
        """Yield the cuts of a backbone that should beat every shallower one of their size."""
        probes = self.plan.journal.ledger.probes
        own = sorted((each for each in probes if each.backbone == name), key=lambda each: each.size)
        for size in self.space.sources[name].sizes if own else ():
            errors = _errors_at(size, own[0], own[-1]).clip(min=log_error(_BEST_FORECAST))
            for end in np.flatnonzero(errors == np.minimum.accumulate(errors)).tolist():
                yield Forecast(self.space.design(Cut(name, end, size)), errors[end].item())


def _errors_at(size: InputSize, small: Probe, large: Probe) -> NDArray[np.float64]:
    """Return each end's log error, which is about linear in the logarithm of the input's area."""
    pairs = zip(small.accuracies, large.accuracies, strict=False)
    first, second = np.array([[*map(log_error, pair)] for pair in pairs]).T
    span = math.log(math.prod(large.size) / math.prod(small.size))
    way = math.log(math.prod(size) / math.prod(small.size)) / span if span else 0.0
    way = min(way, 1) + _SLOPE_BEYOND * max(way - 1, 0)
    errors: NDArray[np.float64] = first + way * (second - first)
    return errors


def _nearest(sizes: Sequence[InputSize], side: int) -> InputSize:
    return min(sizes, key=lambda size: abs(math.log(math.prod(size) / side**2)))
