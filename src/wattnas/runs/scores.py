"""What a run's measured scores say about new images."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from wattnas.fitted import MARGIN_FOR_SAMPLING, SHARE_OF_SELECTION_LUCK

METRIC_NAMES = {"mean-recall": "mean recall", "accuracy": "accuracy", "macro-f1": "macro F1"}

_Z_OF_THE_INTERVAL = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Score:
    """A measured fraction. Its 95% `interval` for new images is None where that is unknown."""

    value: float
    interval: tuple[float, float] | None = None
    decimals: int = 2

    @property
    def percent(self) -> str:
        """The value without its interval, as in `82%`. Only a perfect score is shown as 100%."""
        almost = 1 - 10.0 ** -(self.decimals + 2)
        return f"{almost if almost < self.value < 1 else self.value:.{self.decimals}%}"

    def __str__(self) -> str:
        """Return the value and its interval, which is rounded outward, as in `82% (77-87)`."""
        if not self.interval:
            return self.percent
        steps, (low, high) = 10**self.decimals, self.interval
        ends = math.floor(100 * steps * low) / steps, math.ceil(100 * steps * high) / steps
        return f"{self.percent} ({ends[0]:.{self.decimals}f}-{ends[1]:.{self.decimals}f})"


@dataclass(frozen=True)
class AccuracyEstimator:
    """An estimator turns the scores of one run into what to expect on new images.

    `valid_images` and `test_images` are effective sample sizes, and None for a table's results.
    `chance` is the score of guessing. `compared` is the number of candidates that were compared on
    the validation images.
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
        """The number of decimals of a percentage that the validation images justify."""
        return _decimals(self.valid_images)

    def valid(self, accuracy: float) -> Score:
        """Return a validation score. Its interval reaches lower, since selection favours luck.

        The selection bias of one run is unknown, so the interval allows for twice the usual bias.
        """
        if not (self.valid_images and 0 <= accuracy <= 1):
            return Score(accuracy)
        low = _wilson(accuracy, self.valid_images, -_Z_OF_THE_INTERVAL - 2 * self._selection_bias)
        return Score(accuracy, (low, _wilson(accuracy, self.valid_images)), self.decimals)

    def test(self, accuracy: float) -> Score:
        """Return a test score. No choice depended on it, so it has no selection bias."""
        if not ((images := self.test_images) and 0 <= accuracy <= 1):
            return Score(accuracy)
        interval = _wilson(accuracy, images, -_Z_OF_THE_INTERVAL), _wilson(accuracy, images)
        return Score(accuracy, interval, _decimals(images))

    def assured(self, valid_accuracy: float) -> float:
        """Return the accuracy that can be expected at least on new images.

        The cheapest model that is assured of an accuracy reaches it about 4 times in 5.
        """
        if not self.valid_images:
            return valid_accuracy
        return _wilson(
            valid_accuracy, self.valid_images, -MARGIN_FOR_SAMPLING - self._selection_bias
        )

    def is_at_chance(self, valid_accuracy: float) -> bool:
        """Return whether the validation images fail to show that a model beats guessing."""
        return self.chance is not None and self.assured(valid_accuracy) <= self.chance

    @property
    def _selection_bias(self) -> float:
        """The amount by which selection has raised a validation score, in standard errors.

        The best of n independent scores is about sqrt(2 ln n) too high. Only a share of that stays,
        because candidates fail on similar images, and finalists train on after they are chosen.
        """
        return SHARE_OF_SELECTION_LUCK * math.sqrt(2 * math.log(max(self.compared, 1)))


def _wilson(share: float, images: float, z: float = _Z_OF_THE_INTERVAL) -> float:
    """Return one end of Wilson's score interval. A negative `z` gives the lower end."""
    share, pull = min(max(share, 0), 1), z * z / images
    reach = z * math.sqrt((share * (1 - share) + pull / 4) / images)
    return min(max((share + pull / 2 + reach) / (1 + pull), 0.0), 1.0)


def _decimals(images: float | None) -> int:
    """Return the decimals to show. Under 1,000 images, one image is over a tenth of a point."""
    return 2 if not images else int(images >= 1000)
