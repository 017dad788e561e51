import json
import math

import numpy as np
import pytest
from scipy import stats

import wattnas
from wattnas.analysis.statistics import compare
from wattnas.errors import UserError

from .synthetic import (
    evolve,
    finalist,
    plain_candidate,
    write_run,
    write_run_at_chance,
    write_seeded_run,
)


def comparison(findings, metric):
    (found,) = (each for each in findings["comparisons"] if each["metric"] == metric)
    return found


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for number in range(3):
        evolve(folder / "baseline" / f"run_{number}", 60, number)
        evolve(folder / "power" / f"run_{number}", 60, 10 + number, thrift=500)
    return folder


def test_three_groups_apart_give_the_textbooks_figures():
    groups = {name: np.arange(5.0) + 10 * at for at, name in enumerate("abc")}
    result = compare(groups, baseline="b")
    assert result["kruskal_wallis"]["h"] == pytest.approx(12.5)
    assert result["kruskal_wallis"]["p"] == pytest.approx(math.exp(-12.5 / 2))
    assert [each["difference"] for each in result["groups"]] == [-10, 0, 10]
    assert result["groups"][0]["sd"] == pytest.approx(math.sqrt(2.5))
    for pair in result["pairs"]:
        assert pair["p_bonferroni"] == pytest.approx(3 * 2 / math.comb(10, 5))
        assert (pair["cliffs_delta"], pair["significant"]) == (-1, True)
    assert (result["too_few"], result["needed"]) == (False, 5)


def test_equal_values_are_no_difference():
    result = compare({"a": np.ones(4), "b": np.ones(4)}, baseline="a")
    (pair,) = result["pairs"]
    assert (pair["p"], pair["cliffs_delta"], pair["significant"]) == (1, 0, False)


def test_ties_do_not_make_too_few_runs_significant():
    result = compare({"a": np.full(3, 0.9), "b": np.full(3, 0.8)}, baseline="a")
    (pair,) = result["pairs"]
    assert (pair["p"], pair["significant"], result["too_few"]) == (pytest.approx(0.1), False, True)


def test_values_that_differ_only_by_rounding_tie():
    result = compare({"a": np.full(4, 0.1 + 0.2), "b": np.full(4, 0.3)}, baseline="a")
    (pair,) = result["pairs"]
    assert (pair["p"], pair["cliffs_delta"]) == (1, 0)


@pytest.mark.parametrize("first", [[1, 2, 2, 3, 5], [4, 6], [3, 3, 4, 4, 6, 7]])
def test_small_samples_with_ties_get_the_p_of_all_permutations(first):
    groups = {"a": np.array(first, float), "b": np.array([2.0, 4, 4, 5])}
    expected = stats.mannwhitneyu(*groups.values(), method=stats.PermutationMethod()).pvalue
    assert compare(groups, baseline="a")["pairs"][0]["p"] == pytest.approx(expected)


def test_an_experiment_within_two_of_the_folders_counts_once(study):
    findings = wattnas.report(study / "power", study)
    assert list(findings["experiments"]) == ["power", "baseline"]


def test_a_run_is_one_sample_unless_generations_are_asked_for(study):
    by_run = comparison(wattnas.report(study), "valid_accuracy")
    sizes = {each["group"]: each["n"] for each in by_run["groups"]}
    assert sizes == {"baseline": 3, "power": 3, "power (early)": 3}
    assert by_run["too_few"]
    assert not any(pair["significant"] for pair in by_run["pairs"])

    by_step = comparison(wattnas.report(study, samples="generations"), "valid_accuracy")
    assert [each["n"] for each in by_step["groups"]] == [12, 12, 12]


def test_an_experiment_is_described_in_full(study):
    power = wattnas.report(study / "power")["experiments"]["power"]
    assert len(power["normality"]) == 5
    pairs = {(each["of"], each["metric"]): each for each in power["correlations"]}
    assert len(pairs) == 6
    assert pairs["valid_accuracy", "joules_per_image"]["within_runs"]["min"] > 0.5
    assert pairs["layers", "watts"]["label"] == "Power (estimated)"
    last = [row["mean"] for row in power["composition"] if row["step"] == 11]
    assert sum(last) == pytest.approx(1)
    assert [each["mean"] > 0 for each in power["partitions"]] == [True] * 3


def test_the_search_is_repaid_by_what_its_frugal_model_saves(tmp_path):
    models = [(0.80, 1e-4), (0.895, 2e-4), (0.90, 5e-4)]
    write_run(tmp_path / "new", *(plain_candidate(at, *each) for at, each in enumerate(models)))
    write_run(tmp_path / "old", plain_candidate(0, 0.90, 12e-4))
    findings = wattnas.report(tmp_path, baseline="old")
    new = findings["experiments"]["new"]
    frugal = new["runs"][0]["frugal"]
    assert (frugal["id"], frugal["estimated"]) == (1, True)
    assert frugal["inferences_like_search"] == pytest.approx(600 / 2e-4)
    assert frugal["inferences_to_repay"] == pytest.approx(600 / 3e-4)
    assert frugal["inferences_to_repay_baseline"] == pytest.approx(600 / 10e-4)
    assert new["beside_a_brain"][0]["share_of_joules"] == pytest.approx(5e-4 / 3)
    assert findings["summary"][-1].startswith("Hypervolume: no front has both test scores")


def test_hypervolume_is_taken_on_test_scores(tmp_path):
    write_run(tmp_path / "lucky", finalist(0, valid=0.99, test=0.8))
    write_run(tmp_path / "sound", finalist(0, valid=0.9, test=0.9))
    write_run(tmp_path / "untested", plain_candidate(0, 0.95), finished=False)
    volumes = comparison(wattnas.report(tmp_path), "hypervolume")["values"]
    share = 0.1 / (math.log(0.202 / 0.102) + 0.1)
    assert volumes == {"lucky": [pytest.approx(share)], "sound": [1]}


@pytest.mark.parametrize(("runs", "verdict"), [(3, "not significant"), (4, "significant")])
def test_the_report_begins_with_a_sentence_for_each_metric(tmp_path, runs, verdict):
    for at in range(runs):
        write_run(tmp_path / f"base/run_{at}", finalist(0, 0.9, 0.9, 1e-3))
        write_run(tmp_path / f"lean/run_{at}", finalist(0, 0.88, 0.9, 1e-4))
    valid, _, energy, test, _ = wattnas.report(tmp_path)["summary"]
    assert energy == (
        "Energy per image, estimated on Test CPU, runtime ort: lean has 90% less than base "
        f"(100 µJ against 1 mJ); {verdict} with {runs} runs."
    )
    assert "lean has 2 points less than base (88" in valid
    assert "lean has the same as base" in test


def test_readings_of_different_meters_are_never_tested_against_each_other(tmp_path):
    for source, joules in (("estimate", 9e-4), ("rapl", 1e-4)):
        write_run(tmp_path / source, plain_candidate(0, 0.5, joules, source=source))
    findings = wattnas.report(tmp_path)
    tested = [each["metric"] for each in findings["comparisons"] if each["pairs"]]
    assert tested == ["valid_accuracy"]
    assert "do not compare" in findings["messages"][0]
    frugal = findings["experiments"]["rapl"]["runs"][0]["frugal"]
    assert frugal["inferences_to_repay_baseline"] is None


def test_a_run_at_chance_counts_against_its_experiment_and_doubt_is_marked(tmp_path):
    write_seeded_run(tmp_path / "exp" / "run_0")
    write_run_at_chance(tmp_path / "exp" / "run_1")
    findings = wattnas.report(tmp_path, out=tmp_path / "report.html")
    valid, volumes = (comparison(findings, key) for key in ("valid_accuracy", "hypervolume"))
    assert (valid["values"], valid["doubted"]) == ({"exp": [0.9234, 0.34]}, ["exp"])
    assert volumes["values"]["exp"][0] > volumes["values"]["exp"][1] == 0
    assert comparison(findings, "watts")["doubted"] == []
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in (
        "<li>Validation mean recall: exp has a median of 63.2%? over 2 runs.</li>",
        "<h3>Validation mean recall</h3>",
        "<td>63.2%?</td>",
        "<td>90% (85-94)?</td>",
        "<td>id 0, at chance</td>",
        "Run 1 of exp has an empty front. No model is clearly better than guessing",
        "Run 0 of exp: Still improving",
        "images &lt;b&gt;these",
    ):
        assert text in page


def test_experiments_of_one_name_stay_apart(tmp_path):
    for parent, accuracy in (("a", 0.5), ("b", 0.6)):
        write_run(tmp_path / parent / "exp", plain_candidate(0, accuracy))
    findings = wattnas.report(tmp_path / "b" / "exp", tmp_path / "a" / "exp")
    assert comparison(findings, "valid_accuracy")["values"] == {"b/exp": [0.6], "a/exp": [0.5]}
    assert findings["baseline"] == "b/exp"


@pytest.mark.parametrize("candidates", [[], [plain_candidate(0, None)]], ids=["empty", "failed"])
def test_a_run_with_no_result_still_gives_a_page(tmp_path, candidates):
    write_run(tmp_path / "run", *candidates, finished=False)
    (message,) = wattnas.report(tmp_path, out=tmp_path / "report.html")["messages"]
    assert message in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"baseline": "basline"}, "Did you mean baseline?"),
        ({"samples": "seeds"}, "Choose from runs, generations"),
        ({"out": "run.sqlite"}, "End it with .html"),
    ],
)
def test_a_mistake_gets_advice(study, options, advice):
    with pytest.raises(UserError, match=advice):
        wattnas.report(study, **options)


def test_the_command_writes_a_page_and_prints_strict_json(study, tmp_path, cli):
    done = cli(
        "report", study / "power", study / "baseline", "--json", "--out", tmp_path / "r.html"
    )
    findings = json.loads(done.stdout, parse_constant=pytest.fail)
    assert list(findings["experiments"]) == ["power", "baseline"]
    assert "too few runs" in (tmp_path / "r.html").read_text("utf-8")
