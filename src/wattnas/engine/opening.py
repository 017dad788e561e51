"""Starting a run, or resuming the one that a folder holds."""

import platform
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from wattnas.data.images import abridged
from wattnas.energy.hardware import processor_name
from wattnas.engine.settings import FREE_ON_RESUME, Settings
from wattnas.engine.space import has_own_grammar
from wattnas.errors import UserError
from wattnas.runs.folder import has_results
from wattnas.runs.journal import Journal
from wattnas.runs.ledger import DataFacts, Header
from wattnas.runs.run import Run
from wattnas.spaces.grammar import Grammar

_LIBRARIES = ("wattnas", "torch", "onnxruntime", "numpy")


def open_journal(
    folder: Path,
    settings: Settings,
    data: DataFacts,
    grammar: str | None,
    device: str | None = None,
) -> Journal:
    """`grammar` is the text to start with, and `device` names the hardware, if not the CPU.

    A run that has no result yet holds nothing to protect, so it simply starts again.
    """
    if has_results(folder):
        run = Run.open(folder)
        if tool := run.header.environment.get("imported_from"):
            raise UserError(
                f"{folder} holds results of {tool}, which cannot go on. Choose a new --out."
            )
        _check_data(run, data)
        _check_settings(run, settings, grammar)
        return Journal.resume(run)
    environment = {
        **{name: version(name) for name in _LIBRARIES},
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "device": device or processor_name(),
    }
    stored = settings.model_dump(mode="json")
    header = Header(stored, settings.cost or "energy", settings.limits, data, grammar, environment)
    return Journal.create(folder, header)


def settings_of(run: Run) -> Settings:
    """One that is newer than the run has its default."""
    try:
        return Settings.model_validate(run.header.settings)
    except ValidationError as error:
        raise UserError(
            f"{run.folder} has a setting that this wattnas cannot read "
            f"({'.'.join(map(str, error.errors()[0]['loc']))}). Upgrade wattnas."
        ) from None


def _check_data(run: Run, now: DataFacts) -> None:
    then = run.header.data
    if then.classes != now.classes:
        changes = [
            f"{word}: {abridged(labels)}"
            for word, one, other in (("new", now, then), ("gone", then, now))
            if (labels := [label for label in one.classes if label not in other.classes])
        ]
        raise UserError(
            f"{run.folder} was started with {len(then.classes)} classes; {now.source} now has "
            f"{len(now.classes)} ({'; '.join(changes) or 'in another order'}). "
            "Restore the data or choose a new --out."
        )
    if (then.fingerprint, then.resize) != (now.fingerprint, now.resize):
        raise UserError(
            f"{run.folder} was started on {then.source}, and {now.source} differs in content or "
            "size. Restore the data or choose a new --out."
        )


def _check_settings(run: Run, settings: Settings, grammar: str | None) -> None:
    stored = settings_of(run)
    then, now = (
        each.model_dump(mode="json", exclude=set(FREE_ON_RESUME)) for each in (stored, settings)
    )
    differences = [f"{key}={then[key]}, not {now[key]}" for key in now if then[key] != now[key]]
    # Where no grammar is named, the run goes on with its own copy.
    if has_own_grammar(settings) and _rules(grammar) != _rules(run.header.grammar):
        differences.append("another grammar")
    if differences:
        raise UserError(
            f"{run.folder} was started with {'; '.join(differences)}. "
            "Repeat its settings and plugins, or choose a new --out."
        )


def _rules(grammar: str | None) -> object:
    return grammar and Grammar.parse(grammar).rules
