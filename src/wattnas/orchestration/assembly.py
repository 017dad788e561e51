"""Putting together what one command on images works with: workers, data, run and cost model."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from wattnas.budget.clock import Clock, Progress
from wattnas.budget.plan import BudgetPlan
from wattnas.data.images import ImageData
from wattnas.data.readers.collection import Size
from wattnas.deploy.target import TORCH, DeployTarget
from wattnas.errors import UserError
from wattnas.evaluation.costs import CostRecorder
from wattnas.evaluation.jobs import JobRunner
from wattnas.orchestration.backbones import fetch_again, fetched_backbones
from wattnas.orchestration.resume import new_header, run_to_resume
from wattnas.orchestration.run_data import facts_of, load_for_settings, reload
from wattnas.orchestration.space import grammar_name, with_input_sizes
from wattnas.orchestration.warm_start import StartModel, load_with_start_model
from wattnas.runs.folder import has_results, is_run
from wattnas.runs.journal import Journal, exclusive
from wattnas.settings.files import read_text
from wattnas.settings.model import Settings
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import DEFAULT_GRAMMAR
from wattnas.workers.config import WorkerConfig
from wattnas.workers.launch import launch_workers, packed_layers
from wattnas.workers.measuring import RemoteCostModel
from wattnas.workers.scratch import no_room, scratch_folder
from wattnas.workers.slots import WorkerSlot

logger = logging.getLogger(__name__)

_BATCH_ON_A_GPU = 256


@contextmanager
def open_run(
    source: Any,
    folder: Path,
    settings: Settings,
    started: float,
    on_progress: Callable[[Progress], None],
    size: Size | None,
    searches: bool,
) -> Iterator[tuple[BudgetPlan, JobRunner, CostRecorder, StartModel | None]]:
    """Start or resume the run in `folder`. A new run may come with a model to start from.

    A new run keeps its images at `size`, and gets backbones if it `searches`.
    """
    grammar = read_text(settings.grammar or DEFAULT_GRAMMAR)
    Grammar.parse(grammar, grammar_name(settings))  # Report its errors before loading images.
    with ExitStack() as stack:
        shared = stack.enter_context(scratch_folder())
        # A second command must not take over a cluster's workers, nor read a run that is changing.
        # A new run is locked only after loading, so that wrong data leaves no folder behind.
        if locks_early := bool(settings.scheduler) or is_run(folder):
            stack.enter_context(exclusive(folder))
        preload = searches and not is_run(folder)  # The workers then start while images load.
        pool, tracker = stack.enter_context(launch_workers(settings, folder, preload=preload))
        slot, start = pool.measuring_slot, None
        if run := run_to_resume(folder, settings, grammar):
            data, journal = reload(source, run), Journal.resume(run)
            before_download = time.monotonic()
            if searches:
                fetch_again(settings, run)
            started += time.monotonic() - before_download
        else:
            if settings.start_from:
                data, start = load_with_start_model(source, settings, grammar)
            else:
                data = load_for_settings(source, settings, size)
            before_download = time.monotonic()
            backbones = fetched_backbones(settings, data) if searches else ()
            started += time.monotonic() - before_download
            if not locks_early:
                stack.enter_context(exclusive(folder))
                if has_results(folder):
                    raise UserError(f"Another command has just started {folder}. Try again.")
            facts = facts_of(source, data, settings.metric)
            grammar = start.grammar if start else grammar
            if not (start and start.design.genotype):
                grammar = with_input_sizes(grammar, settings, data.resize.shape)
            header = replace(
                new_header(settings, facts, grammar, slot.hardware),
                inherited_doubt=start.doubt if start else None,
                backbones=backbones,
            )
            journal = Journal.create(
                folder, header, data.findings.record if data.findings else None
            )
        if data.findings and data.findings.doubt:
            journal.ledger = replace(journal.ledger, doubt=data.findings.doubt)
            journal.commit()
        logger.info(data.report())
        if slot.advice:
            logger.info(slot.advice)

        try:
            data.save(shared)
        except OSError as error:
            raise no_room(error) from None
        data = ImageData.open(shared)  # This frees the process's own copy of the images.
        layers, tolerance = packed_layers(settings), settings.cascade_tolerance
        pool.config = WorkerConfig(shared, settings.metric, settings.power, slot, layers, tolerance)
        clock, runner = Clock(journal, tracker, started, on_progress), JobRunner(pool, data)
        costs = CostRecorder(RemoteCostModel(_target(settings, slot), pool), runner, journal)
        yield BudgetPlan(settings, journal, clock, pool, data), runner, costs, start


def _target(settings: Settings, slot: WorkerSlot) -> DeployTarget:
    """Return the target: the exported file on a CPU, or eager PyTorch on a GPU (as in Cortês)."""
    if slot.gpu:
        batch_size = settings.measuring_batch or _BATCH_ON_A_GPU
        return DeployTarget(slot.hardware, TORCH, batch_size=batch_size)
    return DeployTarget(slot.hardware, batch_size=settings.measuring_batch or 1)
