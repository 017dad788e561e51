"""Which of a candidate's models are measured, and where their readings go on its record."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from wattnas.energy.reading import EnergyReading
from wattnas.engine.lab import Lab
from wattnas.engine.module_archive import alone
from wattnas.inference.part import Part, PartName
from wattnas.runs.records import Candidate, Stage
from wattnas.training.workbench import Failure, Subject


def subjects_of(
    lab: Lab, candidate: Candidate, stage: Stage, weights: bytes | None
) -> list[Subject]:
    """The full network, and then each other part of `stage` that has had a timing."""
    architecture = candidate.design.architecture
    return [Subject(architecture, weights)] + [
        Subject(architecture, weights, name, part.threshold)
        for name, part in _timed(lab, stage).items()
    ]


def with_readings(
    lab: Lab, stage: Stage, readings: Iterator[EnergyReading]
) -> tuple[EnergyReading, Stage]:
    """Takes a reading for each of `subjects_of`: the full network's, and `stage` with the rest."""
    full, others = next(readings), {name: next(readings) for name in _timed(lab, stage)}
    parts = {name: replace(part, energy=others.get(name)) for name, part in stage.parts.items()}
    return full, replace(stage, parts=parts)


def _timed(lab: Lab, stage: Stage) -> dict[PartName, Part]:
    """A cascade exists only as a file, which a card does not run."""
    return {
        name: part
        for name, part in stage.parts.items()
        if part.energy and not (name == "cascade" and lab.gauge.card)
    }


def measured(lab: Lab, candidate: Candidate, weights: bytes | None) -> Candidate | Failure:
    """With new readings for its latest stage of exploring."""
    stage = candidate.stages[-1] if candidate.stages else Stage(0.0)
    readings = lab.read(subjects_of(lab, candidate, stage, weights))
    if isinstance(readings, Failure):
        return readings
    energy, stage = with_readings(lab, stage, iter(readings))
    candidate = replace(candidate, energy=energy)
    return candidate.restaged(parts=stage.parts) if candidate.stages else candidate


def with_modules_measured(
    lab: Lab, candidate: Candidate, archive: Mapping[str, EnergyReading]
) -> Candidate:
    """If the run archives modules, each that `archive` lacks is measured alone and untrained."""
    if not lab.settings.module_archive:
        return candidate
    new = sorted({each.layers for each in candidate.modules if each.layers} - archive.keys())
    readings = lab.read([Subject(alone(layers)) for layers in new]) if new else []
    known = {
        **archive,
        **({} if isinstance(readings, Failure) else dict(zip(new, readings, strict=True))),
    }
    modules = (replace(each, energy=known.get(each.layers)) for each in candidate.modules)
    return replace(candidate, modules=tuple(modules))
