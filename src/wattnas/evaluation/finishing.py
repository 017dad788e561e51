"""The last part of a round: finalists are trained out, exported, tested and measured.

Training goes in pieces, each saved, so a kill loses little and the workers end together.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random

from wattnas.budget.finalists import FinalistScheduler
from wattnas.budget.plan import BudgetPlan
from wattnas.data.augmentation import Augmentation
from wattnas.deploy.cost_models import UnmeasuredError
from wattnas.energy.meter import seconds_needed
from wattnas.errors import UserError
from wattnas.evaluation.costs import CostRecorder
from wattnas.evaluation.initialisation import from_its_backbone
from wattnas.evaluation.jobs import JobRunner
from wattnas.runs import folder as files
from wattnas.runs.ledger import Trainee
from wattnas.runs.records import Candidate, Final
from wattnas.workers.config import Failure
from wattnas.workers.loop import Work, drive
from wattnas.workers.train_worker import JobResult, TrainJob

logger = logging.getLogger(__name__)

_MEASURING_SHARE = 0.08
_CLOSING_SECONDS = 0.7
_PEAK_FOR_TRAINED_WEIGHTS = 0.2  # of the learning rate; all of it would undo their training

_Piece = tuple[JobResult, Candidate | None] | Failure
"""The result of one piece of training. After the last piece it comes with the finalist."""


class Finishing:
    def __init__(self, plan: BudgetPlan, runner: JobRunner, costs: CostRecorder) -> None:
        self._plan, self._runner, self._costs, self._pool = plan, runner, costs, runner.pool
        self._journal, self._clock = plan.journal, plan.clock
        self._retried: set[int] = set()

    def choose(self, finalists: Sequence[Candidate]) -> None:
        """Put `finalists` on record as those of the open round."""
        self._clock.change(trainees=tuple(Trainee(candidate.id) for candidate in finalists))
        self._journal.commit()

    def run(self) -> None:
        """Use what is left of the open round on its finalists."""
        clock, journal = self._clock, self._journal
        self._pool.start(len(self._trainees))
        clock.enter("finishing")
        self._retried.clear()
        self._scheduler = FinalistScheduler(self._plan, self._measuring_seconds + _CLOSING_SECONDS)
        for each in self._scheduler.unfinished.values():
            if not journal.read(files.piece_weights(clock.round, each)):
                self._update(Trainee(each.candidate))  # Its progress was lost with its weights.
        drive(self._next_work, lambda: self._pool.capacity, clock.tick)
        if all(trainee.failure for trainee in self._trainees):
            reason = self._trainees[-1].failure
            clock.change(trainees=None)
            raise UserError(f"No finalist could be trained out. The last one failed: {reason}.")
        clock.enter("measuring")
        self._measure_finalists()

    @property
    def _trainees(self) -> tuple[Trainee, ...]:
        return self._clock.round.trainees or ()

    @property
    def _measuring_seconds(self) -> float:
        chosen = {each.candidate for each in self._trainees if not each.failure}
        count = sum(c.design.models for c in self._journal.candidates if c.final or c.id in chosen)
        needed = seconds_needed(self._costs.model.source, count)
        return min(needed, max(self._clock.length * _MEASURING_SHARE, 0.2))

    def _next_work(self) -> Work[_Piece] | None:
        if not (piece := self._scheduler.book()):
            return None
        journal, round_, (trainee, budget) = self._journal, self._clock.round, piece
        candidate = journal.candidates[trainee.candidate]
        seed = Random(f"{self._plan.settings.seed}:{round_.number}:{candidate.id}:{trainee.pieces}")
        # Spare cores become threads, except in a counted run, which has to repeat.
        threads = self._pool.capacity // len(self._scheduler.unfinished) if round_.budget else 1
        job = TrainJob(
            candidate.design.architecture,
            replace(budget, peak=_PEAK_FOR_TRAINED_WEIGHTS) if candidate.came_trained else budget,
            seed.getrandbits(32),
            journal.ledger.augmentation or Augmentation(),
            *self._weights_and_images(candidate, trainee),
            threads=max(threads, 1),
            then="test" if budget.span[1] == 1 else "pause",
        )
        job = from_its_backbone(job, candidate.design, self._plan)
        return Work(
            partial(self._train, candidate, trainee, job), partial(self._record, trainee, job)
        )

    def _weights_and_images(
        self, candidate: Candidate, trainee: Trainee
    ) -> tuple[bytes | None, int]:
        """Return the most trained weights that are kept, and how many images they have seen."""
        journal, stage = self._journal, candidate.latest_stage
        if weights := journal.read(files.piece_weights(self._clock.round, trainee)):
            return weights, trainee.images
        if stage and (weights := journal.read(files.latest_weights(candidate))):
            return weights, stage.images or 0
        return None, 0

    def _train(self, candidate: Candidate, trainee: Trainee, job: TrainJob) -> _Piece:
        # A timed piece is cut to the time left, so after a crash the scheduler books it anew.
        round_, costs = self._clock.round, self._costs
        result = self._runner.run(job, candidate.design.training_cost or 0, retry=not round_.budget)
        if isinstance(result, Failure):
            return result
        if not (scored := result.validation):
            return result, None
        done, stage = result.training, self._runner.stage_of(job, result)
        stage = replace(
            stage, seconds=trainee.seconds + done.seconds, losses=trainee.losses + done.losses
        )
        final = Final(
            round_.number, stage, None, scored.parts["full"].test_accuracy, scored.confusion
        )
        finalist = replace(candidate, final=final)
        with suppress(UnmeasuredError):  # It is measured again when the round ends.
            [finalist] = costs.with_final_costs([(finalist, result.weights)], costs.model.estimate)
        return result, finalist

    def _record(self, trainee: Trainee, job: TrainJob, piece: _Piece) -> None:
        self._scheduler.release(trainee)
        if isinstance(piece, Failure):
            self._record_failure(trainee, piece.reason)
            return
        self._retried.discard(trainee.candidate)
        (result, finalist), journal, round_ = piece, self._journal, self._clock.round
        done, earlier_piece = result.training, files.piece_weights(round_, trainee)
        self._clock.add_training(done.seconds)
        trainee = replace(
            trainee,
            pieces=trainee.pieces + 1,
            progress=1.0 if finalist else job.budget.span[1],
            images=job.images_before + done.images,
            seconds=trainee.seconds + done.seconds,
            losses=trainee.losses + done.losses,
        )
        if not (finalist and result.validation):
            journal.write({files.piece_weights(round_, trainee): result.weights})
        elif self._replaces_the_earlier_model(finalist):
            name = partial(files.finalist_file, finalist.id, round_.number)
            models = {name("onnx", part): model for part, model in result.validation.files.items()}
            journal.write({**models, name("safetensors"): result.weights})
            journal.put(finalist)  # first, or Ctrl-C could save a trainee as done without its model
        self._update(trainee)
        journal.commit()
        journal.delete([earlier_piece])

    def _record_failure(self, trainee: Trainee, reason: str) -> None:
        """A finalist gets a second try, since one crash or a lack of memory may be bad luck."""
        if trainee.candidate not in self._retried:
            self._retried.add(trainee.candidate)
            return
        logger.warning("Finalist %d failed (%s).", trainee.candidate, reason)
        self._update(replace(trainee, failure=reason))
        candidate = self._journal.candidates[trainee.candidate]
        self._journal.commit(
            candidate if candidate.latest_stage else replace(candidate, failure=reason)
        )

    def _replaces_the_earlier_model(self, finalist: Candidate) -> bool:
        """A candidate that was a finalist before keeps the better of its two models.

        The model that a search started from takes its first new weights in any case, since its own
        score may owe something to images that it has seen. `wattnas train` says what happened.
        """
        if not (earlier := self._journal.candidates[finalist.id].final) or not finalist.final:
            return True
        before, now = earlier.stage.valid_accuracy, finalist.final.stage.valid_accuracy
        if now > before or self._clock.round.candidate is None:
            return now > before
        score, came_trained = self._journal.snapshot().estimator.valid, earlier.stage.images == 0
        file = self._journal.folder / files.finalist_file(finalist.id, earlier.round, "onnx")
        kept = f"has the new weights; the model as it came is {file}"
        logger.warning(
            f"Training did not improve candidate {finalist.id} on validation: it reached "
            f"{score(now)}, and had {score(before)}. "
            f"It {kept if came_trained else 'keeps its earlier weights'}."
        )
        return came_trained

    def _update(self, trainee: Trainee) -> None:
        own = trainee.candidate
        self._clock.change(
            trainees=tuple(trainee if t.candidate == own else t for t in self._trainees)
        )

    def _measure_finalists(self) -> None:
        """Measure all finalists so far in turns and in quiet, so that their costs compare."""
        journal, costs = self._journal, self._costs
        finalists = [
            (c, journal.read(files.latest_weights(c))) for c in journal.candidates if c.final
        ]
        read = partial(costs.model.measure, seconds=self._measuring_seconds)
        try:
            journal.commit(*costs.with_final_costs(finalists, read))
        except UnmeasuredError as error:
            logger.warning("The finalists keep their quick timings: measuring failed (%s).", error)
        usage = journal.header.limits.usage
        if all(usage(each.design, each.latest_energy) > 1 for each in journal.snapshot().finalists):
            logger.warning("Measured again, every finalist is over the limit on time or energy.")
