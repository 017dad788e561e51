"""The last part of a round: finalists are trained out, exported, tested and measured.

Training goes in pieces, each saved, so a kill loses little and the workers end together.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from wattnas.energy.meter import seconds_needed
from wattnas.engine.lab import Lab
from wattnas.engine.loop import Work, drive
from wattnas.engine.readings import subjects_of, with_readings
from wattnas.engine.timetable import Timetable
from wattnas.errors import UserError
from wattnas.runs import folder as files
from wattnas.runs.ledger import Trainee
from wattnas.runs.records import Candidate, Final, Stage
from wattnas.training.workbench import Failure, Job, Outcome

logger = logging.getLogger(__name__)

_MEASURING_SHARE = 0.08
_CLOSING_SECONDS = 0.7
_PEAK_FOR_TRAINED_WEIGHTS = 0.2  # of the learning rate; all of it would undo their training


def choose(lab: Lab, finalists: Sequence[Candidate]) -> None:
    """Put `finalists` on record as those of the open round."""
    lab.clock.change(trainees=tuple(Trainee(candidate.id) for candidate in finalists))
    lab.journal.commit()


def finish(lab: Lab) -> None:
    """Use what is left of the open round on its finalists."""
    lab.workers.start(len(lab.clock.round.trainees or ()))
    lab.clock.enter("finishing")
    drive(_Finishing(lab).next_work, lambda: lab.workers.slots, lab.clock.tick)
    trainees = lab.clock.round.trainees or ()
    if all(trainee.failure for trainee in trainees):
        lab.clock.change(trainees=None)
        raise UserError(f"No finalist could be trained out, the last so: {trainees[-1].failure}.")
    lab.clock.enter("measuring")
    _measure(lab)
    limits, finalists = lab.journal.header.limits, [c for c in lab.journal.candidates if c.final]
    if all(limits.usage(each.design, each.latest_energy) > 1 for each in finalists):
        logger.warning("Measured again, every finalist is over the limit on time or energy.")


class _Finishing:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._retried: set[int] = set()
        finalists = {each.id for each in lab.journal.candidates if each.final}
        finalists |= {each.candidate for each in lab.clock.round.trainees or ()}
        self._timetable = Timetable(lab, _measuring_seconds(lab, finalists) + _CLOSING_SECONDS)
        for each in self._timetable.unfinished.values():
            if not lab.journal.read(files.piece_weights(lab.clock.round, each)):
                self._update(Trainee(each.candidate))  # Its progress went with its weights.

    def next_work(self) -> Work[Outcome | Failure] | None:
        if not (piece := self._timetable.book()):
            return None
        lab, round_, (trainee, allowance) = self._lab, self._lab.clock.round, piece
        candidate = lab.journal.candidates[trainee.candidate]
        seed = Random(f"{lab.settings.seed}:{round_.number}:{candidate.id}:{trainee.pieces}")
        # Spare cores become threads, except in a counted run, which has to repeat.
        threads = lab.workers.slots // len(self._timetable.unfinished) if round_.budget else 1
        if candidate.came_trained:
            allowance = replace(allowance, peak=_PEAK_FOR_TRAINED_WEIGHTS)
        job = Job(
            candidate.design.architecture,
            allowance,
            seed.getrandbits(32),
            lab.augmentation,
            *self._weights_and_images(candidate, trainee),
            threads=max(threads, 1),
            then="examine" if allowance.span[1] == 1 else "pause",
        )
        effort = candidate.design.effort or 0
        return Work(partial(lab.run, job, effort), partial(self._record, trainee, job))

    def _weights_and_images(
        self, candidate: Candidate, trainee: Trainee
    ) -> tuple[bytes | None, int]:
        """The most trained weights that are still kept, and how many images they have seen."""
        journal, stage = self._lab.journal, candidate.latest_stage
        if weights := journal.read(files.piece_weights(self._lab.clock.round, trainee)):
            return weights, trainee.images
        if stage and (weights := journal.read(files.latest_weights(candidate))):
            return weights, stage.images or 0
        return None, 0

    def _record(self, trainee: Trainee, job: Job, outcome: Outcome | Failure) -> None:
        self._timetable.release(trainee)
        journal, clock = self._lab.journal, self._lab.clock
        if isinstance(outcome, Failure):
            self._record_failure(trainee, outcome.reason)
            return
        self._retried.discard(trainee.candidate)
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
        journal.delete([earlier])

    def _record_failure(self, trainee: Trainee, reason: str) -> None:
        """A finalist is too dear to lose to one crash, hang or moment's lack of memory."""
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
        journal, number = self._lab.journal, self._lab.clock.round.number
        candidate, result = journal.candidates[trainee.candidate], outcome.examination
        assert result
        full, stage = self._lab.stage_of(outcome, trainee.images, trainee.seconds, trainee.losses)
        if self._replaces_the_earlier_model(candidate, stage):
            final = Final(number, stage, full.energy, full.test_accuracy, result.confusion)
            candidate = replace(candidate, final=final, energy=candidate.energy or full.energy)
            name = partial(files.finalist_file, candidate.id, number)
            models = {name("onnx", part): model for part, model in result.files.items()}
            journal.write({**models, name("safetensors"): outcome.weights})
        journal.put(candidate)  # first, or Ctrl-C could save a trainee as done without its model
        self._update(trainee)
        journal.commit()

    def _replaces_the_earlier_model(self, candidate: Candidate, stage: Stage) -> bool:
        """A candidate that was a finalist before keeps the better of its two models.

        A seed model that is trained for the first time always takes the new weights, since its own
        score may owe something to images that it has seen. `wattnas train` says what happened.
        """
        if not (earlier := candidate.final):
            return True
        is_better = stage.valid_accuracy > earlier.stage.valid_accuracy
        if is_better or self._lab.clock.round.subject is None:
            return is_better
        score = self._lab.journal.snapshot().estimator.valid
        finding = (
            f"Training did not improve candidate {candidate.id} on validation: it reached "
            f"{score(stage.valid_accuracy)}, and had {score(earlier.stage.valid_accuracy)}."
        )
        if earlier.stage.images == 0:
            file = self._lab.journal.folder / files.finalist_file(
                candidate.id, earlier.round, "onnx"
            )
            logger.warning(f"{finding} It has the new weights; the model as it came is {file}.")
            return True
        logger.warning(f"{finding} It keeps its earlier weights.")
        return False

    def _update(self, trainee: Trainee) -> None:
        trainees = self._lab.clock.round.trainees or ()
        updated = (trainee if each.candidate == trainee.candidate else each for each in trainees)
        self._lab.clock.change(trainees=tuple(updated))


def _measuring_seconds(lab: Lab, finalists: Iterable[int]) -> float:
    count = sum(lab.journal.candidates[number].design.models for number in finalists)
    return min(
        seconds_needed(lab.gauge.source, count), max(lab.clock.length * _MEASURING_SHARE, 0.2)
    )


def _measure(lab: Lab) -> None:
    """All finalists so far, in turns and in quiet, so that their readings compare."""
    finalists = [(each, each.final) for each in lab.journal.candidates if each.final]
    subjects = [
        subject
        for each, final in finalists
        for subject in subjects_of(
            lab, each, final.stage, lab.journal.read(files.latest_weights(each))
        )
    ]
    readings = lab.measure(subjects, _measuring_seconds(lab, (each.id for each, _ in finalists)))
    if isinstance(readings, Failure):
        logger.warning("The finalists keep their quick timings: measuring %s.", readings.reason)
        return
    in_turn = iter(readings)
    for candidate, final in finalists:
        energy, stage = with_readings(lab, final.stage, in_turn)
        lab.journal.put(replace(candidate, final=replace(final, energy=energy, stage=stage)))
    lab.journal.commit()
