"""Running training jobs on the workers, and turning their results into records."""

from dataclasses import dataclass

from wattnas.data.images import ImageData
from wattnas.runs.records import Stage
from wattnas.workers.config import Failure
from wattnas.workers.pool import WorkerPool
from wattnas.workers.train_worker import JobResult, ProbeJob, TrainJob

_SLOWEST_SPEED = 1e9  # training cost a second; a worker that is slower than this has hung


@dataclass(frozen=True)
class JobRunner:
    pool: WorkerPool
    data: ImageData

    def run(self, job: TrainJob, training_cost: float, retry: bool = True) -> JobResult | Failure:
        """Do `job` on a worker and wait for it. Its network has `training_cost`."""
        valid, test = len(self.data.valid), len(self.data.test)
        scored = {"pause": 0, "validate": valid, "test": valid + test}[job.then]
        training = min(job.budget.seconds, job.budget.images * training_cost / _SLOWEST_SPEED)
        seconds = training + (job.head_images + scored / 10) * training_cost / _SLOWEST_SPEED
        return self.pool.call(job, seconds, retry=retry)

    def stage_of(self, job: TrainJob, result: JobResult) -> Stage:
        """Return the record of a job whose network was scored. It has no costs yet."""
        assert result.validation
        parts, done = dict(result.validation.parts), result.training
        accuracy, images = parts.pop("full").valid_accuracy, job.images_before + done.images
        epochs = round(images / len(self.data.train), 4)
        return Stage(accuracy, images, done.seconds, done.losses, epochs=epochs, parts=parts)

    def probe(self, job: ProbeJob, training_cost: float) -> list[float] | Failure:
        return self.pool.call(job, job.images * training_cost / _SLOWEST_SPEED)
