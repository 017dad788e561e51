"""Predicting accuracy, time or energy from an architecture, without training it."""

from wattnas.predictors.base import Examples, Predictor
from wattnas.predictors.catalogue import make_predictor
from wattnas.predictors.comparison import compare
from wattnas.predictors.gaussian import Forecast, GaussianProcess
from wattnas.predictors.storage import SavedPredictor
from wattnas.predictors.tuning import tune

__all__ = [
    "Examples",
    "Forecast",
    "GaussianProcess",
    "Predictor",
    "SavedPredictor",
    "compare",
    "make_predictor",
    "tune",
]
