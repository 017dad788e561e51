"""The settings that had an effect on a run. Its header also holds the defaults of all others."""

from collections.abc import Collection
from typing import Any

from wattnas.runs.run import RunRecord

_OF_STRATEGIES = {
    "random": set(),
    "pareto": set(),
    "guided": {"predictor"},
    "top-k": {"predictor", "train_first"},
    "evolution": {"population", "tournament"},
    "denser": {"offspring", "mutations", "module_archive"}
    | {"fitness", "full_threshold", "early_threshold", "power_weight"},
}
_OF_ANY_STRATEGY = set[str]().union(*_OF_STRATEGIES.values())
_OF_A_TABLE = (
    {"budget", "evaluations", "generations", "seed", "seeds", "strategy", "cost", "target"}
    | {"max_macs", "max_parameters", "max_joules", "max_latency", "plugins"}
    | _OF_ANY_STRATEGY
)
_OF_A_CONFIG = {"seeds", "generations", "max_epochs", "save_path", "mutations", "structure"}
_OF_A_CONFIG |= {"train_time", "augmentation"}


def is_import(run: RunRecord) -> bool:
    """Return whether another tool made the run."""
    return "imported_from" in run.header.environment


def applied_settings(run: RunRecord) -> dict[str, Any]:
    """Return the run's settings without those that its kind or its strategy does not read."""
    settings = run.header.settings
    if is_import(run):
        return _only(settings, _imported_names(settings))
    names = set(settings) if run.header.data.resize else _OF_A_TABLE
    searches = [each for each in run.ledger.rounds if each.candidate is None]
    if run.ledger.rounds and not searches:  # The run only trained the networks that it was given.
        return _only(settings, names - _OF_ANY_STRATEGY - {"strategy"})
    # A plugin's strategy may read any setting.
    own = _OF_STRATEGIES.get(settings.get("strategy", ""), _OF_ANY_STRATEGY)
    applied = _only(settings, names - (_OF_ANY_STRATEGY - own))
    for last in searches[-1:]:  # A later command may have raised the goal.
        applied |= {"budget": last.budget, "evaluations": last.evaluations}
    return applied


def _imported_names(settings: dict[str, Any]) -> set[str]:
    """Return what is true of every Fast-DENSER run, and what its config.json gave."""
    given = {name for name in _OF_A_CONFIG if settings.get(name)}
    # These two have a default, which is stored even where no config was found.
    given |= {"offspring"} if given else set()
    given |= {"seed"} if "seeds" in given else set()
    return {"strategy", "metric", *given}


def _only(settings: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in names}
