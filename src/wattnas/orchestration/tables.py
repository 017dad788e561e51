"""Searching a table: the same loop and strategies, with results looked up instead of trained."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from wattnas.budget.clock import Clock, Progress
from wattnas.energy.meter import Meter
from wattnas.engine.exploration import Exploration
from wattnas.engine.strategies.base import make_strategy
from wattnas.errors import UserError
from wattnas.evaluation.table import TableEvaluator, result_of
from wattnas.orchestration.resume import check_same_data, new_header, run_to_resume
from wattnas.runs.journal import Journal, exclusive
from wattnas.runs.ledger import DataFacts, Verdict
from wattnas.runs.records import Cost, Final
from wattnas.settings.model import Settings
from wattnas.spaces.table import Table, is_cost
from wattnas.spaces.table_space import TableSpace, row_of

logger = logging.getLogger(__name__)

DEFAULT_EVALUATIONS = 150

_COLUMNS: dict[Cost, str] = {
    "energy": "joules_per_image",
    "time": "seconds_per_image",
    "macs": "macs",
    "parameters": "parameters",
}
_RESULTS = (*_COLUMNS.values(), "watts", "train_seconds", "test_accuracy")
_FOR_IMAGES = ("preset", "grammar", "structure", "size", "augmentation", "start_from", "partition")


def search_table(
    table: Table,
    folder: Path,
    settings: Settings,
    started: float,
    on_progress: Callable[[Progress], None],
) -> None:
    """Start, resume or extend the search in `folder`."""
    settings = _with_defaults(settings, table)
    strategy = make_strategy(settings)
    tracker = Meter("cpu", settings.power).track()
    wanted = {settings.cost, *settings.limits.given()}
    needed = tuple(column for cost, column in _COLUMNS.items() if cost in wanted)
    space, results, fingerprint = _searchable(table, settings.target or "valid_accuracy", needed)
    logger.info(f"Searching {len(results):,} of the {len(table):,} rows of {table.path}.")
    with exclusive(folder):
        facts = DataFacts(str(table.path), fingerprint)
        if run := run_to_resume(folder, settings, None):
            check_same_data(run, facts)
            journal = Journal.resume(run)
        else:
            journal = Journal.create(folder, new_header(settings, facts, None))
        clock = Clock(journal, tracker, started, on_progress)
        for _ in clock.rounds(settings):
            with clock.charging():
                Exploration(journal, clock, strategy, space, TableEvaluator(results, clock)).run()
                _finish(journal, clock, results)


def _with_defaults(settings: Settings, table: Table) -> Settings:
    for name in _FOR_IMAGES:
        if getattr(settings, name):
            raise UserError(
                f"{table.path} is a table of results, so the setting {name} has no use."
            )
    cost = settings.cost or ("energy" if _COLUMNS["energy"] in table.frame else "none")
    if not settings.cost and cost == "none":
        logger.info("%s has no joules_per_image, so only accuracy counts.", table.path)
    evaluations = settings.evaluations or (None if settings.budget else DEFAULT_EVALUATIONS)
    return settings.model_copy(update={"cost": cost, "evaluations": evaluations})


@lru_cache(maxsize=1)  # The runs of an experiment share the result.
def _searchable(
    table: Table, target: str, costs: tuple[str, ...]
) -> tuple[TableSpace, pd.DataFrame, str]:
    """Return the space, results and hash of the rows that have a `target` and all `costs`."""
    table.check_target(target)
    if missing := [name for name in costs if name not in table]:
        raise UserError(
            f"{table.path} has no column {missing[0]}, which the cost or a limit needs. "
            "Give that name to the column that holds it."
        )
    table = table.having(target, *costs)
    accuracy = table.column(target)
    if is_cost(target) or not accuracy.between(0, 1).all():
        raise UserError(
            f"{table.path}: {target} is not an accuracy from 0 to 1. Choose another --target."
        )
    for name in costs:
        if (faulty := table.column(name) <= 0).any():
            raise UserError(f"{table.path}:{faulty.idxmax()}: {name} has to be above zero.")
    columns = {name: table.column(name) for name in _RESULTS if name in table.frame}
    results = pd.DataFrame({"target": accuracy, **columns}).reindex(columns=["target", *_RESULTS])
    digest = hashlib.sha256(results.to_numpy(float).tobytes())
    for row, text in enumerate(table.architectures):
        digest.update(f"\n{text}".encode() if row else text.encode())
    return TableSpace(table.architectures), results, digest.hexdigest()


def _finish(journal: Journal, clock: Clock, results: pd.DataFrame) -> None:
    """Record the front's test accuracies, and how the search compares with training every row."""
    run, finalists = journal.snapshot(), []
    for each in run.front:
        test_accuracy = result_of(results, each).get("test_accuracy")
        final = Final(clock.round.number, each.stages[0], each.energy, test_accuracy)
        finalists.append(replace(each, final=final))
    best = max(each.stages[0].valid_accuracy for each in run.front or run.candidates)
    verdict = Verdict(len(results), best_rank=int((results["target"] > best).sum()) + 1)
    if results["train_seconds"].notna().any():
        seconds = results["train_seconds"].fillna(results["train_seconds"].mean())
        queried = float(seconds.iloc[[row_of(each.design) for each in run.candidates]].sum())
        speed_up = float(seconds.sum()) / (queried + run.spent.seconds)
        estimated = bool(results["train_seconds"].isna().any())
        verdict = replace(verdict, training_seconds=queried, speed_up=speed_up, estimated=estimated)
    journal.ledger = replace(journal.ledger, verdict=verdict)
    journal.commit(*finalists)
