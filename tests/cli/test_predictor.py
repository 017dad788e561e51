import json
import subprocess
import sys
from itertools import product

import pandas as pd
import pytest
from typer.testing import CliRunner

from wattnas.api import predictor as api
from wattnas.cli import app
from wattnas.errors import UserError
from wattnas.predictors import SavedPredictor

PLUGIN = """
import numpy as np
from wattnas.predictors import Predictor

class Pools(Predictor):
    name = "pools"

    def learn(self, examples):
        self.unit = examples.targets.mean() / 10

    def estimate(self, graphs, extras):
        return np.array([self.unit * graph.operations.count("<b>pool") for graph in graphs])
"""


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """All chains of three operations, numbered from the output, in `table.csv`."""
    chains = list(product(["conv", "<b>pool", "norm"], repeat=3))
    frame = pd.DataFrame(
        {
            "architecture": [f"output {' '.join(c)} input : 4>3 3>2 2>1 1>0" for c in chains],
            "valid_accuracy": [0.5 + c.count("conv") / 10 + c.count("norm") / 100 for c in chains],
            "joules_per_image": [1.0 + c.count("conv") + c.count("norm") / 10 for c in chains],
            "constant": 1,
        }
    )
    monkeypatch.chdir(tmp_path)
    frame.to_csv("table.csv", index=False)
    return frame


def predictor(command):
    return CliRunner().invoke(app, f"predictor {command}", catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("target", "best"), [("valid_accuracy", "conv"), ("joules_per_image", "<b>pool")]
)
def test_rank_writes_the_best_first_as_the_table_spells_it(table, target, best):
    predictor(f"fit table.csv --target {target} --out model")
    table[["architecture"]].to_csv("new.csv", index=False)
    predictor("rank model new.csv --out ranked.csv")
    ranked = pd.read_csv("ranked.csv")
    assert ranked.columns.tolist() == ["architecture", "prediction"]
    assert sorted(ranked["architecture"]) == sorted(table["architecture"])
    assert ranked["architecture"][0].count(best) == 3


def test_rank_can_add_intervals_and_take_the_other_end():
    predictor("fit table.csv --train-size 15 --out model")
    predictor("rank model table.csv --out ranked.csv --interval --best lowest")
    ranked = pd.read_csv("ranked.csv")
    assert ranked["prediction"].is_monotonic_increasing
    assert ranked.eval("low < prediction < high").all()


def test_compare_gives_a_table_strict_json_and_a_figure(tmp_path):
    command = "compare table.csv --model gp --model linear --splits 2"
    assert "kendall_tau" in predictor(f"{command} --plot density.html")
    assert "heatmap" in (tmp_path / "density.html").read_text(encoding="utf-8")
    gp, _ = json.loads(predictor(f"{command} --json"))["models"]
    assert (gp["model"], gp["test_rows"]) == ("gp", [5, 5])
    assert gp["r2"]["mean"] == pytest.approx(sum(gp["r2"]["splits"]) / 2)
    undefined = json.loads(predictor(f"{command} --json --score-against constant"))
    assert undefined["models"][0]["kendall_tau"]["mean"] is None


def test_tune_names_settings_that_fit_accepts():
    found = json.loads(predictor("tune table.csv --model linear --trials 3 --json --out tuned"))
    predictor(f"fit table.csv --model {found['best']['model']} --out fitted")
    for name in ("tuned", "fitted"):
        predictor(f"rank {name} table.csv --out {name}.csv")
    assert pd.read_csv("tuned.csv").equals(pd.read_csv("fitted.csv"))


def test_a_tuned_predictor_keeps_its_features():
    predictor("tune table.csv --model linear --trials 1 --feature joules_per_image --out tuned")
    assert SavedPredictor.load("tuned").features == ("joules_per_image",)


def test_a_spread_of_accuracies_is_not_taken_for_mixed_percent(table):
    table.assign(accuracy_std=table.index / 10).to_csv("table.csv", index=False)
    assert "accuracy_std" in predictor("features table.csv")


def test_a_constant_target_is_pointed_out(caplog):
    predictor("fit table.csv --target constant --out model")
    assert "same constant in every row" in caplog.text


def test_a_spreadsheet_of_partly_measured_rows_becomes_a_shortlist(table):
    sheet = pd.DataFrame(
        {
            "ID": [f"{row:03}" for row in table.index],
            "Architecture": table["architecture"].str.capitalize(),
            "Valid Accuracy": (100 * table["valid_accuracy"]).where(table.index % 3 != 1),
            "Note": "=to do",
            "Version": "1,10",
            "Prediction": "-5",
        }
    )
    sheet.to_csv("sheet.csv", index=False, sep=";", decimal=",")
    predictor("fit sheet.csv --out model")
    predictor("rank model sheet.csv --out next.csv --unmeasured --top 3 --all-columns")
    shortlist = pd.read_csv("next.csv", dtype=str)
    own = ["id", "valid_accuracy", "note", "version", "prediction_in_table"]
    assert [*shortlist] == ["architecture", "prediction", *own]
    assert shortlist.loc[0, own[-2:]].tolist() == ["1,10", "-5"]
    assert shortlist["id"][0] == "001"
    assert shortlist["architecture"][0] == "Output conv conv <b>pool input : 4>3 3>2 2>1 1>0"
    assert shortlist["valid_accuracy"].isna().tolist() == [True] * 3
    assert set(shortlist["note"]) == {"'=to do"}


def test_python_ranks_as_the_command_does_and_knows_what_it_learned_from(table):
    predictor("fit table.csv --train-size 20 --out model")
    table[["architecture"]].to_csv("new.csv", index=False)
    predictor("rank model new.csv --out ranked.csv --unmeasured")
    fitted = api.fit("table.csv", train_size=20)
    ranked = api.rank(fitted, "new.csv", unmeasured=True)
    pd.testing.assert_frame_equal(ranked.reset_index(drop=True), pd.read_csv("ranked.csv"))
    assert len({*ranked["architecture"]} - {*fitted.predictor.examples.architectures}) == 7
    assert len(ranked) == 7
    with pytest.raises(UserError, match=r"Every architecture of table\.csv has been measured"):
        api.rank(fitted, "table.csv", unmeasured=True)


def test_an_operation_that_was_never_measured_is_pointed_out(table, caplog):
    table.replace("norm", "Norm", regex=True).to_csv("new.csv", index=False)
    api.rank(api.fit("table.csv"), "new.csv")
    assert "has not learned what these do: Norm." in caplog.text


def test_a_huge_table_is_sampled_unless_a_size_is_given(monkeypatch, caplog):
    monkeypatch.setattr(api, "_ROWS_TO_FIT", 10)
    with caplog.at_level("INFO", "wattnas"):
        assert "of 10 rows" in predictor("fit table.csv --model linear --out model")
    assert "10 random rows of the 27" in caplog.text
    assert "of 27 rows" in predictor("fit table.csv --model linear --train-size 99 --out model")


@pytest.mark.parametrize(
    "command",
    ["rank model bad.csv --out r.csv", "compare bad.csv --model linear", "features bad.csv"],
)
def test_a_faulty_architecture_is_named_with_its_line(table, command):
    predictor("fit table.csv --model linear --out model")
    table.loc[20, "architecture"] = "resnet"
    table.to_csv("bad.csv", index=False)
    with pytest.raises(UserError, match=r"^bad\.csv:22: 'resnet' is not"):
        predictor(command)


def test_a_table_can_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "27 rows" in predictor("fit ~/table.csv --model linear --out model")


def test_features_finds_what_drives_the_target_and_keeps_names_as_text(tmp_path):
    found = json.loads(predictor("features table.csv --json --plot heat.html"))["pearson"]
    assert found["conv count"] > 0.99
    assert found["<b>pool count"] < 0
    assert "&lt;b&gt;pool count" in (tmp_path / "heat.html").read_text(encoding="utf-8")


def test_a_users_predictor_is_fitted_saved_and_loaded(cli, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    cli("predictor", "fit", "table.csv", "--model", "pools", "--plugin", "mine", "--out", "model")
    rank = ("predictor", "rank", "model", "table.csv", "--out", "ranked.csv")
    assert "--plugin" in cli(*rank, succeeds=False).stderr
    cli(*rank, "--plugin", "mine.py")
    assert pd.read_csv("ranked.csv")["architecture"][0].count("pool") == 3


def test_a_run_serves_as_a_table(digits_run):
    predictor(f"fit {digits_run.folder} --target macs --out model")
    predictor(f"rank model {digits_run.folder} --out ranked.csv")
    macs = {pick.architecture: pick.macs for pick in digits_run.candidates}
    ranked = pd.read_csv("ranked.csv")["architecture"].map(macs)
    assert ranked.iloc[0] < ranked.median() < ranked.iloc[-1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit table.csv --target valid_acuracy --out m", "--target. Did you mean valid_accuracy"),
        ("fit table.csv --out table.csv", "would replace the table"),
        ("rank m table.csv --out m", "would replace the predictor"),
        ("fit table.csv --model linear:encoding=extended --out m", "table.csv: encoding=extended"),
        ("fit table.csv --out .", "is a folder"),
        ("fit table.csv --model linear:alpha=inf --out m", "cannot have alpha=inf"),
        ("fit table.csv --model forest:seed=99999999999 --out m", "cannot have seed"),
        ("fit absent.csv --out m", "Cannot read absent.csv"),
        ("fit nasbench.tfrecord --out m", "wattnas import"),
        ("rank table.csv table.csv --out r.csv", "table.csv is damaged or not a predictor"),
        ("compare table.csv --train-size 27", "table.csv: 27 labelled rows are too few"),
        ("tune table.csv --folds 10", "table.csv: Tuning needs"),
        ("features table.csv --target constant", "the same constant in every row"),
    ],
)
def test_a_mistake_is_explained(command, message):
    with pytest.raises(UserError, match=message):
        predictor(command)


@pytest.mark.parametrize("wrong", [{"best": "low"}, {"top": -1}])
def test_python_refuses_what_the_command_line_does(table, wrong):
    from wattnas.api.predictor import fit, rank

    with pytest.raises(UserError, match="train_size"):
        fit("table.csv", train_size=-1)
    with pytest.raises(UserError, match=next(iter(wrong))):
        rank(fit("table.csv"), "table.csv", **wrong)


def test_a_predictor_of_ones_own_cannot_take_the_name_of_ours():
    code = "from wattnas.predictors import Predictor\nclass Mine(Predictor): name = 'forest'"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "The name forest is taken by wattnas" in done.stderr
