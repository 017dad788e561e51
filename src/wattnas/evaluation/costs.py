"""Which of a candidate's models get a cost, and where their readings go on its record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from wattnas.architecture.network import Architecture
from wattnas.deploy.cost_models import CostModel, Files, UnmeasuredError
from wattnas.deploy.runtimes import RUNTIMES, ModelSpec
from wattnas.energy.reading import ESTIMATE, EnergyReading
from wattnas.engine.module_archive import alone
from wattnas.evaluation.jobs import JobRunner
from wattnas.inference.card import ModelCard
from wattnas.inference.part import PartName
from wattnas.runs.journal import Journal
from wattnas.runs.records import Candidate, Stage
from wattnas.training.trainer import TrainBudget
from wattnas.workers.config import Failure
from wattnas.workers.train_worker import TrainJob

SENSING_SECONDS = 3.0  # for each model: a GPU's shortest window, with its warm-up and cool-down


@dataclass(frozen=True)
class CostRecorder:
    """Gets every reading of a run from one cost model. Its methods raise `UnmeasuredError`."""

    model: CostModel
    runner: JobRunner
    journal: Journal

    def files(
        self, architecture: str, weights: bytes | None = None, stage: Stage | None = None
    ) -> list[bytes]:
        """Return the target's file of the full network, and one of each other part of `stage`.

        A network without `weights` gets untrained ones. Those take torch, so a worker makes them.
        """
        if not weights:
            result = self.runner.run(TrainJob(architecture, TrainBudget(images=0), then="pause"), 1)
            if isinstance(result, Failure):
                raise UnmeasuredError(result.reason)
            weights = result.weights
        data, runtime = self.runner.data, RUNTIMES[self.model.target.runtime]
        network = Architecture.parse(architecture, data.resize.shape, len(data.classes))
        specs = [ModelSpec(network, weights)]
        specs += [ModelSpec(network, weights, *each) for each in self._costed_parts(stage).items()]
        return [runtime.write(spec, ModelCard(data.classes, data.resize)) for spec in specs]

    def with_costs(self, candidate: Candidate, weights: bytes | None) -> Candidate:
        """Return `candidate` with readings for its latest stage of exploring."""
        stage = candidate.stages[-1] if candidate.stages else Stage(0.0)
        files = self.files(candidate.design.architecture, weights, stage)
        energy, stage = self._placed(stage, iter(self._read(files)))
        candidate = replace(candidate, energy=energy)
        return candidate.restaged(parts=stage.parts) if candidate.stages else candidate

    def with_final_costs(
        self,
        finalists: Sequence[tuple[Candidate, bytes | None]],
        read: Callable[[Files], list[EnergyReading]],
    ) -> Iterator[Candidate]:
        """Yield the finalists, each given with its weights, with readings from one `read`."""
        finals = [(each, each.final, weights) for each, weights in finalists if each.final]
        files = (self.files(c.design.architecture, w, final.stage) for c, final, w in finals)
        readings = iter(read([file for own in files for file in own]))
        for candidate, final, _ in finals:
            energy, stage = self._placed(final.stage, readings)
            final = replace(final, energy=energy, stage=stage)
            yield replace(candidate, final=final, energy=candidate.energy or energy)

    def with_module_costs(
        self, candidate: Candidate, known: Mapping[str, EnergyReading]
    ) -> Candidate:
        """Return `candidate` with a reading for each module. A new one is measured on its own."""
        if new := sorted({each.layers for each in candidate.modules if each.layers} - known.keys()):
            with suppress(UnmeasuredError):
                readings = self._read([self.files(alone(layers))[0] for layers in new])
                known = {**known, **dict(zip(new, readings, strict=True))}
        modules = (replace(each, energy=known.get(each.layers)) for each in candidate.modules)
        return replace(candidate, modules=tuple(modules))

    def _read(self, files: Files) -> list[EnergyReading]:
        """Return the readings by which this run's candidates compare."""
        if not self.journal.ledger.sensing:
            return self.model.estimate(files)
        readings = self.model.measure(files, SENSING_SECONDS * len(files))
        if readings[0].source == ESTIMATE:
            raise UnmeasuredError("unmeasured: the sensor gave no reading")
        return readings

    def _costed_parts(self, stage: Stage | None) -> dict[PartName, float | None]:
        """Return each part's threshold. Only a finalist's cascade, which is tested, gets a cost."""
        runs_cascades = RUNTIMES[self.model.target.runtime].runs_cascades
        return {
            name: part.threshold
            for name, part in (stage.parts.items() if stage else ())
            if name != "cascade" or (runs_cascades and part.test_accuracy is not None)
        }

    def _placed(
        self, stage: Stage, readings: Iterator[EnergyReading]
    ) -> tuple[EnergyReading, Stage]:
        """Take one reading for each of `files`, and return the first, and `stage` with the rest."""
        full, others = next(readings), {name: next(readings) for name in self._costed_parts(stage)}
        parts = {name: replace(part, energy=others.get(name)) for name, part in stage.parts.items()}
        return full, replace(stage, parts=parts)
