"""Searching and training on labelled images, from start to finish."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from wattnas.architecture.network import Architecture
from wattnas.data.images import ImageData
from wattnas.data.load import load_images
from wattnas.data.named import NAMES
from wattnas.engine import finishing
from wattnas.engine.clock import Clock, Progress
from wattnas.engine.evaluator import SEED
from wattnas.engine.exploration import Exploration
from wattnas.engine.lab import Lab
from wattnas.engine.opening import open_journal
from wattnas.engine.preparation import prepare
from wattnas.engine.seeding import Seed, read_seed, with_the_seeds_split
from wattnas.engine.settings import DEFAULT_BUDGET, Settings, read_text
from wattnas.engine.space import build_space, grammar_name, with_own_mutations
from wattnas.engine.strategies.base import make_strategy
from wattnas.engine.training_evaluator import TrainingEvaluator
from wattnas.engine.workers.hiring import hired, packed_layers
from wattnas.engine.workers.scratch import no_room, scratch_folder
from wattnas.errors import UserError
from wattnas.runs.folder import has_results
from wattnas.runs.journal import Journal, exclusive
from wattnas.runs.ledger import DataFacts
from wattnas.runs.records import Candidate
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
        for round_ in lab.clock.rounds(settings, subject=candidate.id):
            with lab.clock.charging():
                prepare(lab)
                if round_.trainees is None:
                    finishing.choose(lab, [candidate])
                finishing.finish(lab)
    return candidate.id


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
        if settings.scheduler:  # A second command on this run must not take over its workers.
            stack.enter_context(exclusive(folder))
        workers, tracker = stack.enter_context(hired(settings, folder))
        gauge = workers.gauge
        data = load_images(
            source,
            size=settings.size,
            seed=settings.splitting_seed,
            valid_fraction=settings.valid_fraction,
            test_fraction=settings.test_fraction,
        )
        facts = DataFacts(_name_of(source), data.fingerprint, data.classes, data.resize.to_json())
        if not settings.scheduler:  # Wrong data then leaves no folder behind.
            stack.enter_context(exclusive(folder))
        seed = None
        if settings.start_from and not has_results(folder):
            seed = read_seed(settings, data, grammar)
            grammar = seed.grammar
        journal = open_journal(folder, settings, facts, grammar, gauge.hardware)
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


def _name_of(source: Any) -> str:
    """By which the images can be loaded again, from any folder."""
    if not isinstance(source, str | os.PathLike):
        return "images in memory"
    return str(source if source in NAMES else Path(source).expanduser().absolute())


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
