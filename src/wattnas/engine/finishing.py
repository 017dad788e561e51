"""The last part of a round: finalists are trained out, exported, tested and measured.

Training goes in pieces, each saved, so a kill loses little and the workers end together.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from wattnas.engine.lab import Lab
from wattnas.engine.loop import Work, drive
from wattnas.engine.sharing import next_in_line, share_out
from wattnas.errors import UserError
from wattnas.runs import folder as files
from wattnas.runs.ledger import Trainee
from wattnas.runs.records import Candidate, Final, Stage, cost_of
from wattnas.training.trainer import Allowance
from wattnas.training.workbench import Failure, Job, Outcome, Workbench

logger = logging.getLogger(__name__)

_PIECES_IN_A_ROUND = 20
_PIECE_SECONDS = 2.0, 600.0
_PIECE_IMAGES = 250_000
_LEAST_SECONDS = 0.1
_MEASURING_SHARE = 0.08
_CLOSING_SECONDS = 0.7
_RUNTIME_MACS_A_SECOND = 5e10


def choose(lab: Lab, finalists: Sequence[Candidate]) -> None:
    """Put `finalists` on record as those of the open round."""
    lab.clock.change(trainees=tuple(Trainee(candidate.id) for candidate in finalists))
    lab.journal.commit()


def finish(lab: Lab) -> None:
    """Use what is left of the open round on its finalists."""
    lab.workers.start(len(lab.clock.round.trainees or ()))
    lab.clock.enter("finishing")
    drive(_Finishing(lab).next_work, lab.workers.slots, lab.clock.tick)
    trainees = lab.clock.round.trainees or ()
    if all(trainee.failure for trainee in trainees):
        lab.clock.change(trainees=None)
        raise UserError(f"No finalist could be trained out, the last so: {trainees[-1].failure}.")
    lab.clock.enter("measuring")
    _measure(lab)
    limits, finalists = lab.journal.header.limits, [c for c in lab.journal.candidates if c.final]
    if all(limits.usage(each.design, each.latest_energy) > 1 for each in finalists):
        logger.warning("Measured again, every finalist is over the limit on time or energy.")


@dataclass(frozen=True)
class _Running:
    until_progress: float
    until_seconds_left: float


class _Finishing:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._running: dict[int, _Running] = {}
        self._retried: set[int] = set()
        count = len(self._trainees) + sum(bool(each.final) for each in lab.journal.candidates)
        self._closing_seconds = _measuring_seconds(lab, count) + _CLOSING_SECONDS

    def next_work(self) -> Work[Outcome | Failure] | None:
        lab, round_ = self._lab, self._lab.clock.round
        waiting = [each for each in self._trainees.values() if each.candidate not in self._running]
        if not waiting:
            return None
        if round_.evaluations:
            trainee, allowance = waiting[0], self._counted_piece(waiting[0], round_.evaluations)
        else:
            trainee, allowance = self._timed_piece(waiting)
        candidate = lab.journal.candidates[trainee.candidate]
        if weights := lab.journal.read(files.piece_weights(round_, trainee)):
            before = trainee.images
        else:
            weights, stage = (
                lab.journal.read(files.latest_weights(candidate)),
                candidate.latest_stage,
            )
            before = (stage.images or 0) if weights and stage else 0
        seed = Random(f"{lab.settings.seed}:{round_.number}:{candidate.id}:{trainee.pieces}")
        job = Job(
            candidate.design.architecture,
            allowance,
            seed.getrandbits(32),
            lab.augmentation,
            weights,
            before,
            threads=self._threads if round_.budget else 1,
            then="examine" if allowance.span[1] == 1 else "pause",
        )
        seconds = allowance.seconds + (job.then == "examine") * self._examining_seconds(candidate)
        self._running[candidate.id] = _Running(allowance.span[1], self._seconds_left - seconds)
        effort = candidate.design.effort or 0
        return Work(partial(lab.run, job, effort), partial(self._record, trainee, job))

    @property
    def _trainees(self) -> dict[int, Trainee]:
        """Those that are not done yet."""
        trainees = self._lab.clock.round.trainees or ()
        return {t.candidate: t for t in trainees if t.progress < 1 and not t.failure}

    @property
    def _threads(self) -> int:
        return max(self._lab.workers.slots // len(self._trainees), 1)

    @property
    def _seconds_left(self) -> float:
        return self._lab.clock.left - self._closing_seconds

    def _counted_piece(self, trainee: Trainee, evaluations: int) -> Allowance:
        images = self._lab.pacing.finishing_images(evaluations)
        pieces = math.ceil(images / _PIECE_IMAGES)
        return Allowance(images / pieces, span=(trainee.progress, (trainee.pieces + 1) / pieces))

    def _timed_piece(self, waiting: list[Trainee]) -> tuple[Trainee, Allowance]:
        seconds = self._seconds_for_each()
        shortest, longest = _PIECE_SECONDS
        piece = min(max(self._lab.clock.length / _PIECES_IN_A_ROUND, shortest), longest)
        idle = {trainee.candidate: seconds[trainee.candidate] for trainee in waiting}
        trainee = self._trainees[next_in_line(idle, self._seconds_left, piece)]
        due, done = max(idle[trainee.candidate], _LEAST_SECONDS), trainee.progress
        if due < 1.5 * piece:
            return trainee, Allowance(seconds=due, span=(done, 1.0))
        return trainee, Allowance(seconds=piece, span=(done, done + (1 - done) * piece / due))

    def _seconds_for_each(self) -> dict[int, float]:
        """The training time still due to each, such that all see about as many images."""
        left = self._seconds_left
        total = left * self._lab.workers.slots
        needs, caps = {}, {}
        for number, trainee in self._trainees.items():
            candidate = self._lab.journal.candidates[number]
            running = self._running.get(number, _Running(trainee.progress, left))
            taken = max(left - running.until_seconds_left, 0)
            if running.until_progress < 1:
                taken += self._examining_seconds(candidate)
                needs[number] = (candidate.design.effort or 1) * (1 - running.until_progress)
                caps[number] = left - taken
            total -= taken
        return share_out(total, needs, caps)

    def _examining_seconds(self, candidate: Candidate) -> float:
        data = self._lab.data
        per_image = max(
            cost_of("time", candidate.design, candidate.energy) or 0,
            (candidate.design.macs or 0) / _RUNTIME_MACS_A_SECOND,
        )
        return 0.1 + per_image * (len(data.valid) + len(data.test))

    def _record(self, trainee: Trainee, job: Job, outcome: Outcome | Failure) -> None:
        del self._running[trainee.candidate]
        journal, clock = self._lab.journal, self._lab.clock
        if isinstance(outcome, Failure):
            self._record_failure(trainee, outcome.reason)
            return
        done = outcome.exercise
        clock.add_training(done.seconds)
        earlier = files.piece_weights(clock.round, trainee)
        trainee = replace(
            trainee,
            pieces=trainee.pieces + 1,
            progress=1.0 if outcome.examination else job.allowance.span[1],
            images=job.images_before + done.images,
            seconds=trainee.seconds + done.seconds,
            losses=trainee.losses + done.losses,
        )
        if outcome.examination:
            self._record_final(trainee, outcome)
        else:
            journal.write({files.piece_weights(clock.round, trainee): outcome.weights})
            self._update(trainee)
            journal.commit()
        (journal.folder / earlier).unlink(missing_ok=True)

    def _record_failure(self, trainee: Trainee, reason: str) -> None:
        """A worker may die through no fault of the network, so it gets a second try."""
        if trainee.candidate not in self._retried:
            self._retried.add(trainee.candidate)
            return
        logger.warning("Finalist %d failed (%s).", trainee.candidate, reason)
        self._update(replace(trainee, failure=reason))
        candidate = self._lab.journal.candidates[trainee.candidate]
        self._lab.journal.commit(
            candidate if candidate.latest_stage else replace(candidate, failure=reason)
        )

    def _record_final(self, trainee: Trainee, outcome: Outcome) -> None:
        """A candidate that was a finalist before keeps the better of its two models."""
        journal, number = self._lab.journal, self._lab.clock.round.number
        candidate, result = journal.candidates[trainee.candidate], outcome.examination
        assert result
        assert outcome.energy
        assert outcome.valid_accuracy is not None
        if not candidate.final or outcome.valid_accuracy > candidate.final.stage.valid_accuracy:
            stage = Stage(outcome.valid_accuracy, trainee.images, trainee.seconds, trainee.losses)
            final = Final(number, stage, outcome.energy, result.test_accuracy, result.confusion)
            candidate = replace(candidate, final=final, energy=candidate.energy or outcome.energy)
            name = partial(files.finalist_file, candidate.id, number)
            journal.write({name("onnx"): result.model, name("safetensors"): outcome.weights})
        self._update(trainee)
        journal.commit(candidate)

    def _update(self, trainee: Trainee) -> None:
        trainees = self._lab.clock.round.trainees or ()
        updated = (trainee if each.candidate == trainee.candidate else each for each in trainees)
        self._lab.clock.change(trainees=tuple(updated))


def _measuring_seconds(lab: Lab, count: int) -> float:
    return min(lab.meter.seconds_needed(count), max(lab.clock.length * _MEASURING_SHARE, 0.2))


def _measure(lab: Lab) -> None:
    """All finalists so far, in turns and in quiet, so that their readings compare."""
    finalists = [(each, each.final) for each in lab.journal.candidates if each.final]
    networks = [
        (each.design.architecture, lab.journal.read(files.latest_weights(each)))
        for each, _ in finalists
    ]
    seconds = _measuring_seconds(lab, len(networks))
    readings = lab.call(partial(Workbench.measure, networks=networks, seconds=seconds), 2 * seconds)
    if isinstance(readings, Failure):
        logger.warning("The finalists keep their quick timings: measuring %s.", readings.reason)
        return
    measured = (
        replace(candidate, final=replace(final, energy=reading))
        for (candidate, final), reading in zip(finalists, readings, strict=True)
    )
    lab.journal.commit(*measured)
