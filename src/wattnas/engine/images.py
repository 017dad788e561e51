"""Searching and training on labelled images, from start to finish."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from wattnas.architecture.network import Architecture
from wattnas.data.images import ImageData
from wattnas.engine import finishing
from wattnas.engine.clock import Clock, Progress
from wattnas.engine.evaluator import SEED
from wattnas.engine.exploration import Exploration
from wattnas.engine.lab import Lab
from wattnas.engine.opening import new_header, run_to_resume
from wattnas.engine.preparation import prepare
from wattnas.engine.run_data import facts_of, load_for_settings, reload
from wattnas.engine.seeding import Seed, load_with_seed, with_the_seeds_split
from wattnas.engine.settings import DEFAULT_BUDGET, Settings, read_text
from wattnas.engine.space import build_space, grammar_name, with_own_mutations
from wattnas.engine.strategies.base import make_strategy
from wattnas.engine.training_evaluator import TrainingEvaluator
from wattnas.engine.workers.hiring import hired, packed_layers
from wattnas.engine.workers.scratch import no_room, scratch_folder
from wattnas.errors import UserError
from wattnas.runs.folder import has_results, is_run
from wattnas.runs.journal import Journal, exclusive
from wattnas.runs.records import Candidate
from wattnas.runs.remarks import why_at_chance
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import DEFAULT_GRAMMAR, describe
from wattnas.training.bench import Setup

logger = logging.getLogger(__name__)

_BATCH_ON_A_CARD = 256


def search_images(
    source: Any,
    folder: Path,
    settings: Settings,
    started: float,
    on_progress: Callable[[Progress], None],
) -> None:
    """Start, resume or extend the search in `folder`. The budget counts from `started`."""
    settings = with_own_mutations(settings)
    strategy = make_strategy(settings)
    timed = settings.evaluations is None  # A counted run allots its training in images.
    settings = with_the_seeds_split(_fitted(settings, strategy.equal_stages), folder)
    with _open_lab(source, folder, settings, started, on_progress) as (lab, seed):
        journal = lab.journal
        origin = (seed or journal.candidates[SEED]).design if settings.start_from else None
        space = build_space(journal.header.grammar or "", settings, lab.data, origin)
        at_the_start = journal.ledger.rounds
        for round_ in lab.clock.rounds(settings):
            with lab.clock.charging():
                evaluator = TrainingEvaluator(lab, space, strategy)
                exploration = Exploration(journal, lab.clock, strategy, space, evaluator)
                prepare(lab, timed_stages=strategy.equal_stages and timed)
                if seed and not journal.candidates:
                    exploration.begin_with(evaluator.plan_seed(seed.design, seed.weights))
                if round_.trainees is None:
                    exploration.run()
                    count = 2 if settings.cost == "none" else settings.finalists
                    finishing.choose(lab, exploration.finalists(min(count, settings.finalists)))
                finishing.finish(lab)
        _warn_if_at_chance(journal, journal.snapshot().finalists)
        if journal.ledger.rounds is at_the_start:
            logger.info("This run is finished. A larger budget, count or `generations` extends it.")


def train_network(
    source: Any,
    folder: Path,
    settings: Settings,
    network: str | int,
    started: float,
    on_progress: Callable[[Progress], None],
) -> int:
    """Train out one network, given as a phenotype or by its id in the run; returns that id."""
    settings = _fitted(settings)
    if settings.start_from and not has_results(folder):
        raise UserError("start_from is for a search. Give the network to train as --architecture.")
    with _open_lab(source, folder, settings, started, on_progress) as (lab, _):
        candidate = _candidate(lab.journal, lab.data, network)
        for remark in candidate.design.remarks:
            logger.warning(remark)
        at_the_start = lab.journal.ledger.rounds
        for round_ in lab.clock.rounds(settings, subject=candidate.id):
            with lab.clock.charging():
                prepare(lab)
                if round_.trainees is None:
                    finishing.choose(lab, [candidate])
                finishing.finish(lab)
        if lab.journal.ledger.rounds is at_the_start:
            logger.warning(
                f"Candidate {candidate.id} has had this budget already, so nothing was trained. "
                "The budget is the sum over every `train` on it: give a larger one."
            )
        _warn_if_at_chance(lab.journal, [lab.journal.candidates[candidate.id]])
    return candidate.id


def _warn_if_at_chance(journal: Journal, finalists: list[Candidate]) -> None:
    if reason := why_at_chance(journal.snapshot(), finalists):
        logger.warning(reason)


@contextmanager
def _open_lab(
    source: Any,
    folder: Path,
    settings: Settings,
    started: float,
    on_progress: Callable[[Progress], None],
) -> Iterator[tuple[Lab, Seed | None]]:
    """With the seed model, if the run is still to start from one."""
    grammar = read_text(settings.grammar or DEFAULT_GRAMMAR)
    Grammar.parse(grammar, grammar_name(settings))  # Its faults need not wait for the images.
    with ExitStack() as stack:
        shared = stack.enter_context(scratch_folder())
        # A second command must not take over a cluster's workers, nor read a run that is changing.
        # A new run is locked only after loading, so that wrong data leaves no folder behind.
        if locks_early := bool(settings.scheduler) or is_run(folder):
            stack.enter_context(exclusive(folder))
        workers, tracker = stack.enter_context(hired(settings, folder))
        gauge, seed = workers.gauge, None
        if run := run_to_resume(folder, settings, grammar):
            data, journal = reload(source, run), Journal.resume(run)
        else:
            if settings.start_from:
                data, seed = load_with_seed(source, settings, grammar)
            else:
                data = load_for_settings(source, settings)
            if not locks_early:
                stack.enter_context(exclusive(folder))
                if has_results(folder):
                    raise UserError(f"Another command has just started {folder}. Try again.")
            facts = facts_of(source, data, settings.metric)
            header = new_header(settings, facts, seed.grammar if seed else grammar, gauge.hardware)
            header = replace(header, inherited_doubt=seed.doubt if seed else None)
            journal = Journal.create(
                folder, header, data.findings.record if data.findings else None
            )
        if data.findings and data.findings.doubt:
            journal.ledger = replace(journal.ledger, doubt=data.findings.doubt)
            journal.commit()
        logger.info(data.report())
        if gauge.advice:
            logger.info(gauge.advice)

        data = _mapped(data, shared)  # and so this process's own copy is freed
        workers.setup = Setup(
            shared,
            settings.metric,
            settings.power,
            settings.measuring_batch or (_BATCH_ON_A_CARD if gauge.card else 1),
            packed_layers(settings),
            settings.cascade_tolerance,
        )
        clock = Clock(journal, tracker, started, on_progress)
        yield Lab(settings, data, journal, clock, workers), seed


def _mapped(data: ImageData, folder: Path) -> ImageData:
    try:
        data.save(folder)
    except OSError as error:
        raise no_room(error) from None
    return ImageData.open(folder)


def _fitted(settings: Settings, has_generations: bool = False) -> Settings:
    """With the defaults for images filled in. With no other goal, all `generations` are run."""
    if settings.target:
        raise UserError("--target names a column of a table of architectures. Images have none.")
    if settings.start_weights and not settings.start_from:
        raise UserError("--weights goes with the phenotype that --start-from gives.")
    defaults: dict[str, Any] = {"cost": settings.cost or "energy"}
    if not (settings.budget or settings.evaluations):
        if has_generations and settings.generations:
            seeds = bool(settings.start_from)
            defaults["evaluations"] = settings.generations * settings.offspring + seeds
        else:
            defaults["budget"] = DEFAULT_BUDGET
    return settings.model_copy(update=defaults)


def _candidate(journal: Journal, data: ImageData, network: str | int) -> Candidate:
    """The run's record of `network`, which is added if it is new."""
    if isinstance(network, int):
        return journal.snapshot().candidate(network)
    design = describe(Architecture.parse(network, data.resize.shape, len(data.classes)))
    for candidate in journal.candidates:
        if candidate.design.architecture == design.architecture:
            return candidate
    if journal.header.limits.usage(design, None) > 1:
        raise UserError(f"That network is over the limits of {journal.folder}. Choose a new --out.")
    journal.commit(candidate := Candidate(len(journal.candidates), design))
    return candidate
