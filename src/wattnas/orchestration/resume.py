"""Starting a run, or resuming the one that a folder holds."""

import platform
from importlib.metadata import version
from pathlib import Path

from wattnas.data.images import abridged
from wattnas.energy.hardware import processor_name
from wattnas.errors import UserError
from wattnas.orchestration.space import has_own_grammar
from wattnas.runs.folder import has_results
from wattnas.runs.ledger import DataFacts, Header
from wattnas.runs.run import RunRecord
from wattnas.settings.model import FREE_ON_RESUME, NONE, Settings, settings_of
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.input_sizes import SIZE_RULE

_LIBRARIES = ("wattnas", "torch", "onnxruntime", "numpy")


class OtherDataError(UserError):
    """The data is not what the run was started on."""


def run_to_resume(folder: Path, settings: Settings, grammar: str | None) -> RunRecord | None:
    """Return the run in `folder`, or None if it has no results and so may be overwritten.

    Raise `UserError` if the run was started with other settings or another `grammar`.
    """
    if not has_results(folder):
        return None
    run = RunRecord.open(folder)
    if tool := run.header.environment.get("imported_from"):
        raise UserError(
            f"{folder} holds results of {tool}, which cannot go on. Choose a new --out."
        )
    _check_settings(run, settings, grammar)
    return run


def new_header(
    settings: Settings, data: DataFacts, grammar: str | None, device: str | None = None
) -> Header:
    """Return a new run's header. `grammar` is a text, and `device` defaults to this CPU's name."""
    environment = {
        **{name: version(name) for name in _LIBRARIES},
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "device": device or processor_name(),
    }
    stored = settings.model_dump(mode="json")
    return Header(stored, settings.cost or "energy", settings.limits, data, grammar, environment)


def check_same_data(run: RunRecord, now: DataFacts) -> None:
    """Raise `OtherDataError` if the data differs. Renamed or reordered files are the same data."""
    then = run.header.data
    if then.classes != now.classes:
        changes = [
            f"{word}: {abridged(labels)}"
            for word, one, other in (("new", now, then), ("gone", then, now))
            if (labels := [label for label in one.classes if label not in other.classes])
        ]
        raise OtherDataError(
            f"{run.folder} was started with {len(then.classes)} classes; {now.source} now has "
            f"{len(now.classes)} ({'; '.join(changes) or 'in another order'}). "
            "Restore the data or choose a new --out."
        )
    same_contents = then.splits and now.splits and then.splits.contents == now.splits.contents
    if not same_contents and then.fingerprint != now.fingerprint:
        goes_on = f", with --start-from {run.folder}" * bool(then.resize)
        raise OtherDataError(
            f"{run.folder} was started on {then.source}, and {now.source} differs in content. "
            f"Restore the data, or choose a new --out{goes_on}."
        )


def _check_settings(run: RunRecord, settings: Settings, grammar: str | None) -> None:
    stored = settings_of(run)
    then, now = (
        each.model_dump(mode="json", exclude=set(FREE_ON_RESUME)) for each in (stored, settings)
    )
    if settings.backbones == (NONE,) and not run.header.backbones:
        del now["backbones"]  # A run that found none, or came before there were any, is the same.
    differences = [f"{key}={then[key]}, not {now[key]}" for key in now if then[key] != now[key]]
    # Where no grammar is named, the run goes on with its own copy.
    if has_own_grammar(settings) and not _is_the_runs(grammar, run.header.grammar):
        differences.append("another grammar")
    if differences:
        raise UserError(
            f"{run.folder} was started with {'; '.join(differences)}. "
            "Repeat its settings and plugins, or choose a new --out."
        )


def _is_the_runs(grammar: str | None, stored: str | None) -> bool:
    """Compare the rules, less the one for the input size if the run added that itself."""
    if not (grammar and stored):
        return grammar == stored
    ours, theirs = (dict(Grammar.parse(each).rules) for each in (grammar, stored))
    return ours == {key: rule for key, rule in theirs.items() if key in ours or key != SIZE_RULE}
