"""Choosing a predictor's settings by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import KFold

from wattnas.errors import UserError
from wattnas.predictors.base import Examples, Predictor

Sampler = Literal["tpe", "random"]

_MIN_ROWS_PER_FOLD = 3


@dataclass(frozen=True)
class Attempt:
    predictor: Predictor
    """Not fitted."""
    kendall_tau: float
    """The mean over the folds. A fold with constant predictions counts as 0."""


def tune(
    predictor: Predictor,
    architectures: Sequence[str],
    targets: ArrayLike,
    extras: ArrayLike | None = None,
    *,
    trials: int = 20,
    folds: int = 5,
    sampler: Sampler = "tpe",
    on_attempt: Callable[[Attempt], None] = lambda attempt: None,
) -> list[Attempt]:
    """Try `predictor` as it is and with `trials` other settings on the same folds; best first."""
    import optuna

    examples = Examples.checked(architectures, targets, extras)
    if folds < 2 or len(examples.targets) < folds * _MIN_ROWS_PER_FOLD:
        raise UserError(
            f"Tuning needs 2 folds or more, of {_MIN_ROWS_PER_FOLD} rows or more, and "
            f"{len(examples.targets)} rows do not make {folds}. Add rows or change --folds."
        )
    splits = list(KFold(folds, shuffle=True, random_state=predictor.seed).split(examples.targets))
    attempts = []

    def attempt(settings: dict[str, Any]) -> float:
        candidate = clone(predictor).set_params(**settings)
        taus = [
            clone(candidate).fit(*examples.rows(train)).evaluate(*examples.rows(test)).kendall_tau
            for train, test in splits
        ]
        attempts.append(Attempt(candidate, float(np.nan_to_num(taus).mean())))
        on_attempt(attempts[-1])
        return attempts[-1].kendall_tau

    optuna.logging.set_verbosity(optuna.logging.WARNING)  # It writes to standard error by itself.
    samplers = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
    study = optuna.create_study(
        direction="maximize", sampler=samplers[sampler](seed=predictor.seed)
    )
    attempt({})
    for _ in range(trials):
        trial = study.ask()
        if not (settings := predictor.propose(trial)):
            break
        # Cross-validation cannot tell more than three digits apart, and three are easy to type.
        rounded = {key: float(f"{v:.3g}") for key, v in settings.items() if isinstance(v, float)}
        study.tell(trial, attempt(settings | rounded))
    return sorted(attempts, key=lambda attempt: -attempt.kendall_tau)
