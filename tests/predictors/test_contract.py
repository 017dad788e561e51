"""What every predictor promises."""

import numpy as np
import pytest

from wattnas.errors import UserError
from wattnas.predictors import SavedPredictor, make_predictor, tune

MODELS = [
    "gp",
    "linear",
    "forest:trees=30",
    "xgboost:trees=30",
    "mlp:epochs=30,layers=2,rate=0.01",
    "gcn:epochs=15,width=16,rate=0.01,batch_size=32",
]
STRANGERS = [
    "input unheard-of conv output : 0>1 1>2 2>3",
    "input output : 0>1",
    "|none~0|",
    "layer:conv num-filters:8 layer:fc num-units:2",
    "conv " * 30 + ": " + " ".join(f"{vertex}>{vertex + 1}" for vertex in range(29)),
]

pytestmark = pytest.mark.parametrize("model", MODELS, scope="module")


@pytest.fixture(scope="module")
def fitted(model, toy_space):
    return make_predictor(model).fit(*toy_space(150))


def test_it_ranks_architectures_that_it_has_not_seen(fitted, toy_space):
    scores = fitted.evaluate(*toy_space(200, seed=1))
    assert scores.kendall_tau > 0.45
    assert scores.r2 > 0.3


def test_one_collapsed_training_does_not_spoil_the_rest(model, toy_space):
    texts, accuracies = toy_space(150)
    accuracies[0] = 0.1
    scores = make_predictor(model).fit(texts, accuracies).evaluate(*toy_space(200, seed=1))
    assert scores.r2 > 0.2


def test_renumbering_does_not_change_a_prediction(fitted, toy_space, renumbered):
    texts, _ = toy_space(50, seed=2)
    assert fitted.predict(map(renumbered, texts)) == pytest.approx(fitted.predict(texts), abs=1e-7)


def test_strange_architectures_get_predictions_that_do_not_depend_on_their_company(fitted):
    alone = [fitted.predict([text])[0] for text in STRANGERS]
    assert np.isfinite(alone).all()
    assert fitted.predict(STRANGERS) == pytest.approx(alone, rel=1e-5)


def test_a_saved_predictor_predicts_the_same(fitted, toy_space, tmp_path):
    SavedPredictor(fitted, "accuracy").save(tmp_path / "file")
    loaded, (texts, _) = SavedPredictor.load(tmp_path / "file"), toy_space(20, seed=3)
    assert loaded.target == "accuracy"
    assert loaded.predictor.predict(texts) == pytest.approx(fitted.predict(texts), abs=1e-9)


def test_refitting_on_more_rows_equals_fitting_on_all(model, fitted, toy_space):
    texts, accuracies = toy_space(150)
    grown = make_predictor(model).fit(texts[:10], accuracies[:10])
    grown.refit(texts[10:], accuracies[10:])
    assert grown.predict(STRANGERS) == pytest.approx(fitted.predict(STRANGERS), abs=1e-9)


def test_extra_features_are_used_and_then_required(model, toy_space):
    texts, _ = toy_space(200)
    known = np.random.default_rng(0).normal(1000, 100, 200)
    predictor = make_predictor(model).fit(texts[:150], known[:150] * 2, known[:150])
    assert predictor.evaluate(texts[150:], known[150:] * 2, known[150:]).kendall_tau > 0.6
    with pytest.raises(UserError, match="with 1 extra features, not 0"):
        predictor.predict(texts)


def test_identical_rows_give_their_value(model):
    predictor = make_predictor(model).fit(STRANGERS[:1] * 3, [0.5] * 3)
    assert predictor.predict(STRANGERS[:1]) == pytest.approx([0.5], abs=0.05)


def test_its_proposed_settings_can_be_fitted(model, toy_space):
    first, second = tune(make_predictor(model), *toy_space(12), trials=1, folds=2)
    assert first.predictor.get_params() != second.predictor.get_params()
