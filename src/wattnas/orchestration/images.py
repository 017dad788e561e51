"""Searching and training on labelled images, from start to finish."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from wattnas.architecture.backbones import backbone_of
from wattnas.architecture.network import Architecture
from wattnas.budget.clock import Progress
from wattnas.budget.plan import BudgetPlan
from wattnas.data.images import ImageData
from wattnas.data.readers.collection import AtMost
from wattnas.engine.evaluator import START_MODEL_ID
from wattnas.engine.exploration import Exploration
from wattnas.engine.strategies.base import make_strategy
from wattnas.errors import UserError
from wattnas.evaluation.finishing import Finishing
from wattnas.evaluation.preparation import Preparation
from wattnas.evaluation.training import TrainingEvaluator
from wattnas.orchestration.assembly import open_run
from wattnas.orchestration.backbones import backbone_space
from wattnas.orchestration.scope import working_size
from wattnas.orchestration.space import build_space, with_input_size, with_own_mutations
from wattnas.orchestration.warm_start import with_inherited_split_settings
from wattnas.runs.folder import has_results
from wattnas.runs.journal import Journal
from wattnas.runs.records import Candidate
from wattnas.runs.remarks import why_at_chance
from wattnas.settings.model import DEFAULT_BUDGET, Settings
from wattnas.spaces.input_sizes import SIDES_OF_A_BACKBONE, SIZE_RULE
from wattnas.spaces.joint_space import JointSpace
from wattnas.spaces.space import Design, Space

logger = logging.getLogger(__name__)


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
    timed = strategy.equal_stages and settings.evaluations is None
    settings = with_inherited_split_settings(
        _with_defaults(settings, strategy.equal_stages), folder
    )
    size = working_size(settings)
    with open_run(source, folder, settings, started, on_progress, size, searches=True) as opened:
        plan, runner, costs, start = opened
        plan = replace(plan, equal_stages=strategy.equal_stages, timed_stages=timed)
        journal, clock = plan.journal, plan.clock
        origin = (
            (start or journal.candidates[START_MODEL_ID]).design if settings.start_from else None
        )
        space = _space(plan, origin)
        finishing, at_the_start = Finishing(plan, runner, costs), journal.ledger.rounds
        for round_ in clock.rounds(settings):
            with clock.charging():
                evaluator = TrainingEvaluator(space, plan, runner, costs, strategy.inherits)
                exploration = Exploration(journal, clock, strategy, space, evaluator)
                Preparation(plan, runner, costs).run()
                if start and not journal.candidates:
                    exploration.begin_with(
                        evaluator.plan_start_model(start.design, start.weights, start.needs_head)
                    )
                if round_.trainees is None:
                    if strategy.needs_probes:
                        evaluator.probe()
                    exploration.run()
                    count = 2 if settings.cost == "none" else settings.finalists
                    finalists = exploration.finalists(min(count, settings.finalists))
                    finishing.choose(plan.within_reach(finalists))
                finishing.run()
        if reason := why_at_chance(journal.snapshot(), journal.snapshot().finalists):
            logger.warning(reason)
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
    """Train one network fully, given as a phenotype or by its id in the run, and return its id."""
    settings = _with_defaults(settings)
    if settings.start_from and not has_results(folder):
        raise UserError("start_from is for a search. Give the network to train as --architecture.")
    size = settings.size or _size_to_train(network)
    with open_run(source, folder, settings, started, on_progress, size, searches=False) as opened:
        plan, runner, costs, _ = opened
        journal, clock = plan.journal, plan.clock
        if isinstance(network, str):
            network = with_input_size(network, settings, plan.data.resize.shape)
        candidate = _candidate(journal, plan.data, network)
        for remark in candidate.design.remarks:
            logger.warning(remark)
        finishing, at_the_start = Finishing(plan, runner, costs), journal.ledger.rounds
        for round_ in clock.rounds(settings, candidate=candidate.id):
            with clock.charging():
                Preparation(plan, runner, costs).run()
                if round_.trainees is None:
                    finishing.choose([candidate])
                finishing.run()
        if journal.ledger.rounds is at_the_start:
            logger.warning(
                f"Candidate {candidate.id} has had this budget already, so nothing was trained. "
                "The budget is the sum over every `train` on it: give a larger one."
            )
        if reason := why_at_chance(journal.snapshot(), [journal.candidates[candidate.id]]):
            logger.warning(reason)
    return candidate.id


def _space(plan: BudgetPlan, start: Design | None) -> Space:
    """Return the run's space. A start model is a genotype of its grammar, or else a backbone."""
    origin, backbone = (start, None) if start and start.genotype else (None, start)
    from_scratch = build_space(plan.journal.header.grammar or "", plan.settings, plan.data, origin)
    backbones = backbone_space(plan, backbone)
    return JointSpace(from_scratch, backbones) if backbones else from_scratch


def _size_to_train(network: str | int) -> AtMost | None:
    """Return the working size of a run that starts with `network`, if the usual is too small."""
    is_large = backbone_of(text := str(network)) or SIZE_RULE in text.lower().replace("-", "_")
    return AtMost(max(SIDES_OF_A_BACKBONE)) if is_large else None


def _with_defaults(settings: Settings, has_generations: bool = False) -> Settings:
    """Fill in the defaults for images. Without another goal, the search runs all `generations`."""
    if settings.target:
        raise UserError("--target names a column of a table of architectures. Images have none.")
    if settings.start_weights and not settings.start_from:
        raise UserError("--weights goes with the phenotype that --start-from gives.")
    defaults: dict[str, Any] = {"cost": settings.cost or "energy"}
    if not (settings.budget or settings.evaluations):
        if has_generations and settings.generations:
            start_models = bool(settings.start_from)
            defaults["evaluations"] = settings.generations * settings.offspring + start_models
        else:
            defaults["budget"] = DEFAULT_BUDGET
    return settings.model_copy(update=defaults)


def _candidate(journal: Journal, data: ImageData, network: str | int) -> Candidate:
    """Return the run's record of `network`, which is added if it is new."""
    if isinstance(network, int):
        return journal.snapshot().candidate(network)
    design = Design.of(
        Architecture.parse(network, data.resize.shape, len(data.classes)).within_size()
    )
    for candidate in journal.candidates:
        if candidate.design.architecture == design.architecture:
            return candidate
    if journal.header.limits.counted_usage(design) > 1:
        raise UserError(f"That network is over the limits of {journal.folder}. Choose a new --out.")
    journal.commit(candidate := Candidate(len(journal.candidates), design))
    return candidate
