"""How runs differ in their settings, their data and their readings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from wattnas.analysis.history import RunHistory
from wattnas.analysis.wording import UNKNOWN, runs_named, settings_lines

# Repeated runs are meant to differ in their seeds, and the others do not change what is searched.
_HARMLESS = {"seed", "seeds", "split_seed", "save_path", "patience", "worker_wait", "grammar"}


@dataclass(frozen=True)
class Line:
    """One setting of several groups of runs. `texts` has its value in each group."""

    name: str
    texts: list[str]
    differs: bool


def side_by_side(groups: Sequence[Mapping[int, Mapping[str, object]]]) -> list[Line]:
    """Return a line for each setting. A group holds the settings of each run, by its number."""
    flat = [{run: dict(settings_lines(own)) for run, own in each.items()} for each in groups]
    runs = [settings for group in flat for settings in group.values()]
    return [
        Line(
            name,
            texts=[_text({run: own.get(name, UNKNOWN) for run, own in g.items()}) for g in flat],
            differs=len({settings.get(name) for settings in runs}) > 1,
        )
        for name in dict.fromkeys(name for settings in runs for name in settings)
    ]


def _text(values: Mapping[int, str]) -> str:
    """Return the runs' common value, or else each value with the runs that have it."""
    holders = defaultdict(list)
    for number, value in values.items():
        holders[value].append(number)
    if len(holders) < 2:
        return next(iter(holders), UNKNOWN)
    return "; ".join(f"{value} ({runs_named(numbers)})" for value, numbers in holders.items())


def mismatches(experiments: Mapping[str, Sequence[RunHistory]]) -> Iterator[str]:
    """Yield what stands in the way of averaging or comparing these runs, given by experiment."""
    runs = [run for own in experiments.values() for run in own]
    within = {title: _unlike_settings(own) for title, own in experiments.items()}
    for title, names in within.items():
        if names:
            yield f"The runs of {title} differ in {', '.join(names)}, so their mean mixes searches."
    if between := _unlike_settings([own[0] for own in experiments.values() if own]):
        yield f"These experiments differ in {', '.join(between)}."
    yield from _unlike_data(runs)
    if len(names := sorted({each.run.estimator.metric_name for each in runs})) > 1:
        yield f"These runs are scored by different metrics: {', '.join(names)}."
    meters = {name for each in runs for name in each.candidates["meter"].unique() if name}
    if len(meters) > 1:
        yield (
            f"Energy was {', and '.join(sorted(meters))}. Such readings do not compare, "
            "so they are charted and tested apart."
        )


def _unlike_settings(runs: Sequence[RunHistory]) -> list[str]:
    """Return the names of the settings that have several values among the runs that read them."""
    values = defaultdict(set)
    for each in runs:
        for name in each.settings.keys() - _HARMLESS:
            values[name].add(str(each.settings[name]))
        if each.run.header.grammar:  # Its text counts, and not the path of its file.
            values["grammar"].add(each.run.header.grammar)
    return sorted(name for name, found in values.items() if len(found) > 1)


def _unlike_data(runs: Sequence[RunHistory]) -> Iterator[str]:
    known = [each.run.header for each in runs if each.run.header.data.fingerprint]
    if len({(each.data.fingerprint, each.settings.get("target")) for each in known}) > 1:
        yield "These runs searched different data, so their scores may not compare."
    unknown = dict.fromkeys(run.experiment for run in runs if not run.run.header.data.fingerprint)
    if unknown and len(runs) > 1:
        yield (
            f"The data of {', '.join(unknown)} is not on record, "
            "so these runs' scores may not compare."
        )
