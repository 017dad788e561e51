"""What a reader has to know before trusting a run's scores, as whole sentences."""

import math
import shlex
from collections.abc import Iterator
from statistics import mean

from wattnas.data.images import abridged
from wattnas.runs.choosing import valid_accuracy
from wattnas.runs.ledger import IN_MEMORY, full_training_images
from wattnas.runs.records import Candidate
from wattnas.runs.run import RunRecord

DOUBT_MARK = "?"
"""This mark follows a score that may be too high."""

_LOSS_STILL_FALLS = 0.02  # The loss falls by this share from the third quarter to the last.
_FITTED = 0.5  # Below this share of the loss of guessing, the training images have been learnt.
_ENOUGH_TO_TELL = 100  # validation images


def remarks(run: RunRecord, shown: list[Candidate]) -> Iterator[str]:
    """Yield the remarks that go with a table of the candidates `shown`."""
    for doubt in dict.fromkeys(filter(None, map(run.doubt, shown))):
        yield f"A score with {DOUBT_MARK} may be too high. {doubt}"
    useful = [each for each in shown if not run.is_at_chance(each)]
    if reason := why_at_chance(run, shown):
        yield reason
    elif improving := [each for each in useful if is_still_improving(run, each)]:
        names = abridged((each.id for each in improving), 10)
        yield (
            f"Still improving when their training ended: {names}. A larger --budget extends a "
            f"search. To go on with one: {_train_command(run, improving[-1])}"
        )


def texts_of(
    run: RunRecord, candidate: Candidate, valid: float | None, test: float | None
) -> tuple[str, str]:
    """Format the scores of a model from `candidate`, with intervals and any mark of doubt."""
    mark, estimator = DOUBT_MARK * bool(run.doubt(candidate)), run.estimator
    return (
        "-" if valid is None else f"{estimator.valid(valid)}{mark}",
        "-" if test is None else f"{estimator.test(test)}{mark}",
    )


def legend(run: RunRecord) -> str:
    """Return a sentence that explains the scores in a table of this run."""
    estimator, counts = run.estimator, run.header.data.splits
    if not estimator.valid_images:
        return f"Scores are {estimator.metric_name}."
    text = f"Scores are {estimator.metric_name}, with a 95% interval for new images"
    if counts:
        return f"{text}, from {counts.valid:,} validation and {counts.test:,} test images."
    return (
        f"{text}. This run did not record its number of validation images; "
        f"the estimate is {estimator.valid_images:,.0f}."
    )


def is_still_improving(run: RunRecord, candidate: Candidate) -> bool:
    """Return whether a finalist had less than a full training, and its loss was still falling."""
    if not candidate.final:
        return False
    stage = candidate.final.stage
    if not (stage.images and stage.losses and run.training_images):
        return False
    later = (each.trainees or () for each in run.ledger.rounds[candidate.final.round + 1 :])
    if any(each.candidate == candidate.id and each.progress == 1 for own in later for each in own):
        return False  # It has trained again since, and gained nothing.
    if stage.images >= _full_training(run, candidate) or stage.valid_accuracy == 1:
        return False
    quarter = len(stage.losses) // 4
    if not quarter:
        return True
    before, last = stage.losses[-2 * quarter : -quarter], stage.losses[-quarter:]
    return mean(last) < mean(before) * (1 - _LOSS_STILL_FALLS)


def _full_training(run: RunRecord, candidate: Candidate) -> float:
    fine_tunes = "learning:fine-tune" in candidate.design.architecture
    return full_training_images(run.training_images or 0, fine_tunes=fine_tunes)


def why_at_chance(run: RunRecord, models: list[Candidate]) -> str | None:
    """Return the likeliest cause and the next step, if none of `models` beats guessing."""
    if not models or not all(map(run.is_at_chance, models)):
        return None
    best = max(models, key=valid_accuracy)
    estimator, stage = run.estimator, best.latest_stage
    assert stage
    finding = (
        f"No model is clearly better than guessing, which scores {estimator.chance:.0%}: "
        f"the best, {best.id}, has {estimator.valid(stage.valid_accuracy)} on validation."
    )
    guessing = best.design.models * math.log(len(run.header.data.classes))
    trained_out = (stage.images or 0) >= _full_training(run, best) / 4
    if stage.losses and stage.losses[-1] < _FITTED * guessing:
        cause = "It learnt its training images by heart. Check the labels, and add images."
    elif not trained_out:
        cause = f"It trained for only {stage.epochs or 0:.2g} epochs. Give a larger --budget."
    else:
        cause = (
            "It did not learn even its training images. Check that the classes can be told apart "
            "at this --size, and the network's learning rate."
        )
    if (estimator.valid_images or 0) < _ENOUGH_TO_TELL:
        cause += " So few validation images show only a large gain."
    return f"{finding}\n{cause}"


def _train_command(run: RunRecord, candidate: Candidate) -> str:
    """Return a command that trains further. Its budget must exceed the time already spent."""
    own = sum(each.seconds for each in run.ledger.rounds if each.candidate == candidate.id)
    minutes = math.ceil(max(2 * own, run.spent.seconds / 2) / 60)
    source = run.header.data.source
    data = "DATA" if source == IN_MEMORY else shlex.quote(source)
    folder = shlex.quote(str(run.folder))
    return f"wattnas train {data} --out {folder} --id {candidate.id} --budget {minutes}m"
