"""What a run's measured scores say about new images. Standard library only."""

import math
from dataclasses import dataclass
from statistics import NormalDist

METRIC_NAMES = {"mean-recall": "mean recall", "accuracy": "accuracy", "macro-f1": "macro F1"}

_Z_OF_THE_INTERVAL = NormalDist().inv_cdf(0.975)
# Both were fitted on training folders of photos; see "Scores" in docs/benchmarks.md.
_Z_OF_THE_ASSURANCE = 0.6
_SHARE_OF_THE_LUCK = 0.2


@dataclass(frozen=True)
class Score:
    """A measured fraction. Its 95% `interval` for new images is None where that is unknown."""

    value: float
    interval: tuple[float, float] | None = None
    decimals: int = 2

    @property
    def percent(self) -> str:
        """The value alone, as in `82%`. Only a perfect score is shown as 100%."""
        almost = 1 - 10.0 ** -(self.decimals + 2)
        return f"{almost if almost < self.value < 1 else self.value:.{self.decimals}%}"

    def __str__(self) -> str:
        """The value and its interval, which is rounded outward, as in `82% (77-87)`."""
        if not self.interval:
            return self.percent
        steps, (low, high) = 10**self.decimals, self.interval
        ends = math.floor(100 * steps * low) / steps, math.ceil(100 * steps * high) / steps
        return f"{self.percent} ({ends[0]:.{self.decimals}f}-{ends[1]:.{self.decimals}f})"


@dataclass(frozen=True)
class AccuracyEstimator:
    """Turns the scores of one run into what to expect on new images.

    `valid_images` and `test_images` are effective sample sizes, and None for a table's results.
    `chance` is what guessing scores. `compared` is the number of candidates among which the
    validation images have chosen.
    """

    metric: str = "accuracy"
    valid_images: float | None = None
    test_images: float | None = None
    chance: float | None = None
    compared: int = 1

    @property
    def metric_name(self) -> str:
        return METRIC_NAMES.get(self.metric, self.metric)

    @property
    def decimals(self) -> int:
        """The decimals of a percentage that the validation images support."""
        return _decimals(self.valid_images)

    def valid(self, accuracy: float) -> Score:
        """A validation score. Its interval reaches further down, as the lucky are preferred.

        The luck of one run is unknown too, so the interval allows for twice the usual.
        """
        if not (self.valid_images and 0 <= accuracy <= 1):
            return Score(accuracy)
        low = _wilson(accuracy, self.valid_images, -_Z_OF_THE_INTERVAL - 2 * self._luck)
        return Score(accuracy, (low, _wilson(accuracy, self.valid_images)), self.decimals)

    def test(self, accuracy: float) -> Score:
        """A test score, which has had no part in any choice."""
        if not ((images := self.test_images) and 0 <= accuracy <= 1):
            return Score(accuracy)
        interval = _wilson(accuracy, images, -_Z_OF_THE_INTERVAL), _wilson(accuracy, images)
        return Score(accuracy, interval, _decimals(images))

    def assured(self, valid_accuracy: float) -> float:
        """The accuracy to count on for new images.

        The cheapest model that is assured of a figure has that figure about 4 times in 5.
        """
        if not self.valid_images:
            return valid_accuracy
        return _wilson(valid_accuracy, self.valid_images, -_Z_OF_THE_ASSURANCE - self._luck)

    def is_at_chance(self, valid_accuracy: float) -> bool:
        """Whether the validation images fail to show that a model does better than guessing."""
        return self.chance is not None and self.assured(valid_accuracy) <= self.chance

    @property
    def _luck(self) -> float:
        """How far selection has raised a validation score, in standard errors.

        The luckiest of n independent scores is about sqrt(2 ln n) too high. Candidates err on much
        the same images and finalists train on after they are chosen, so only a share of it stays.
        """
        return _SHARE_OF_THE_LUCK * math.sqrt(2 * math.log(max(self.compared, 1)))


def _wilson(share: float, images: float, z: float = _Z_OF_THE_INTERVAL) -> float:
    """One end of Wilson's score interval: the lower for a negative `z`."""
    share, pull = min(max(share, 0), 1), z * z / images
    reach = z * math.sqrt((share * (1 - share) + pull / 4) / images)
    return min(max((share + pull / 2 + reach) / (1 + pull), 0.0), 1.0)


def _decimals(images: float | None) -> int:
    """Under 1,000 images, one image is worth over a tenth of a point."""
    return 2 if not images else int(images >= 1000)
