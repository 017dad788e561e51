from dataclasses import replace

import pandas as pd
import pytest
from scipy import stats

import wattnas
from wattnas.analysis import metrics as m
from wattnas.analysis.ancestry import changes, lineage
from wattnas.analysis.curves import composition_table, mean_over_runs
from wattnas.analysis.experiments import Selection, common_axis, messages
from wattnas.analysis.library import Library
from wattnas.architecture.network import Architecture
from wattnas.data.pixels.resize import ResizeRule
from wattnas.energy.power import PowerModel
from wattnas.figures.anatomy import blocks_of, network_chart
from wattnas.figures.composition import composition_chart
from wattnas.figures.curves import curve_charts
from wattnas.figures.front import front_charts
from wattnas.figures.search import prediction_charts, yield_chart
from wattnas.figures.training import confusion_chart, learning_chart
from wattnas.runs.ledger import DataFacts
from wattnas.runs.records import Final, Stage
from wattnas.spaces.space import Design

from .synthetic import (
    SPLITS,
    evolve,
    plain_candidate,
    write_run,
    write_run_at_chance,
    write_seeded_run,
)

IMAGES = DataFacts("pets", "", ("a", "b"), ResizeRule(8, 8, 3).to_json())


def selected(folder, **choices):
    library = Library(folder)
    experiments = [library.experiment(title) for title in library.titles]
    return [Selection(each, common_axis(experiments), **choices) for each in experiments]


def test_the_band_is_students_interval_over_runs_that_each_count_once():
    rows = pd.DataFrame({"step": [0, 0, 0, 0, 1], "run": [0, 0, 1, 2, 0], "x": [1, 3, 4, 9, 5.0]})
    curve = mean_over_runs(rows, "x")
    expected = stats.ttest_1samp([2, 4, 9], 0).confidence_interval()
    assert curve.loc[0].tolist() == pytest.approx([5, *expected, 3])
    assert curve.loc[1].isna().tolist() == [False, True, True, False]


@pytest.mark.parametrize("by_generation", [True, False])
def test_plotly_accepts_every_chart(tmp_path, by_generation):
    for number in range(2):
        evolve(tmp_path / f"run_{number}", 30, number, by_generation=by_generation, thrift=99)
    (selection,) = selected(tmp_path)
    run, alone = selection.runs[0].run, replace(selection, best_only=False, numbers=[0])
    charts = [
        *front_charts([selection]),
        *curve_charts([selection], [m.ACCURACY, m.JOULES]),
        *curve_charts([alone], [m.LAYERS]),
        *prediction_charts(selection),
        composition_chart(selection),
        yield_chart(selection),
        network_chart(run.front[-1].design, run.header.data),
        learning_chart(selection.runs[0], run.front[-1]),
        confusion_chart(run.front[-1].final, run.header.data.classes),
    ]
    assert len(charts) == (9 if by_generation else 10)
    assert [each.title for each in charts if not each.figure().data] == [
        "Predictions"
    ] * by_generation


def test_partitions_share_an_axis_and_other_scales_get_their_own(tmp_path):
    evolve(tmp_path / "run", 20, 0, thrift=99)
    (kin,) = curve_charts(selected(tmp_path), [m.WATTS, m.WATTS.of("early")])
    (unlike,) = curve_charts(selected(tmp_path), [m.ACCURACY, m.JOULES])
    assert "yaxis2" not in kin.layout
    assert unlike.layout["yaxis2"]["title"]["text"] == "Energy per image (estimated)"


def test_readings_of_different_meters_never_share_a_chart(tmp_path):
    for source in ("estimate", "nvml"):
        write_run(tmp_path / source, plain_candidate(0, 0.5, source=source))
    both = selected(tmp_path)
    for charts in (front_charts(both), curve_charts(both, [m.ACCURACY, m.WATTS])):
        shown = [{trace["meta"][0] for trace in each.data if trace["x"]} for each in charts]
        assert shown == [{"estimate"}, {"nvml"}]
        assert ["(estimated)" in each.title for each in charts] == [True, False]
    assert len(curve_charts(both, [m.ACCURACY])) == 1


def test_a_crowded_front_keeps_all_its_members_and_says_what_it_left_out(tmp_path):
    crowd = (plain_candidate(at, 0.5 + at % 37 / 100, 1e-4 + at * 1e-7) for at in range(1500))
    write_run(tmp_path / "run", *crowd)
    (chart,) = front_charts(selected(tmp_path))
    cloud, front = chart.data
    assert len(front["x"]) == 37
    assert f"Of 1,463 points, {1463 - len(cloud['x'])} that overlap" in chart.note


def test_a_run_with_no_result_plots_as_a_message(tmp_path):
    write_run(tmp_path / "run", finished=False)
    assert "has a result yet" in wattnas.open(tmp_path / "run").plot().layout.title.text


@pytest.mark.parametrize(("other", "word"), [("macro-f1", "macro F1"), ("accuracy", "score")])
def test_charts_name_the_metric_that_their_runs_share(tmp_path, other, word):
    write_run(tmp_path / "a", plain_candidate(0, 0.5), metric="macro-f1")
    write_run(tmp_path / "b", plain_candidate(0, 0.5), metric=other)
    both = selected(tmp_path)
    (front,), (curve,) = front_charts(both), curve_charts(both, [m.LAYERS, m.ACCURACY])
    assert front.layout["yaxis"]["title"]["text"] == f"Validation {word}"
    assert curve.title == f"Layers and validation {word}"
    warned = any("different metrics" in each for each in messages([s.experiment for s in both]))
    assert warned == (word == "score")


@pytest.mark.parametrize(("images", "text"), [(300, "81%"), (5000, "81.2%")])
def test_a_curve_has_the_digits_that_the_images_support(tmp_path, images, text):
    splits = replace(SPLITS, effective_valid=images)
    write_run(tmp_path / "run", plain_candidate(0, 0.81234), facts={"splits": splits})
    (curve,) = curve_charts(selected(tmp_path), [m.ACCURACY])
    assert curve.data[0]["text"] == [text]


def test_a_mean_has_one_more_digit_and_the_doubt_of_any_of_its_runs(tmp_path):
    write_seeded_run(tmp_path / "run_0")
    write_run(tmp_path / "run_1", plain_candidate(0, 0.7), facts={"splits": SPLITS})
    (curve,) = curve_charts(selected(tmp_path), [m.ACCURACY])
    assert curve.data[-1]["text"][0] == "80.0%?"


def test_a_plot_gives_intervals_and_marks_doubt_and_chance(tmp_path):
    write_seeded_run(tmp_path / "run")
    figure = wattnas.open(tmp_path / "run").plot()
    cloud, front, useless = figure.data
    assert [text[-1] for text in (*cloud.text, *front.text)] == ["?", ")", "?"]
    assert front.hovertext[0] == "<br>75% (68-81) on test data"
    assert front.error_y.array[0] == pytest.approx(0.0413, abs=1e-4)
    assert figure.layout.yaxis.range[1] > front.y[1] + front.error_y.array[1]
    assert (useless.name, useless.y) == ("finalists at chance", (0.34,))
    assert "images &lt;b&gt;these" in figure.layout.title.text


def test_a_plot_of_an_empty_front_shows_the_finalists_and_says_why(tmp_path):
    write_run_at_chance(tmp_path / "run")
    figure = wattnas.open(tmp_path / "run").plot()
    assert figure.data[-1].y == (0.34, 0.32)
    assert figure.layout.title.text.startswith("No model is clearly better than guessing")


def test_composition_counts_an_absent_kind_as_zero(tmp_path):
    write_run(tmp_path / "run_0", plain_candidate(0, 0.5))
    write_run(tmp_path / "run_1", replace(plain_candidate(5, 0.5), id=0))
    table = composition_table(*selected(tmp_path))
    assert {row["layer"]: row["mean"] for row in table} == {
        "batch-norm": 0.25,
        "conv": 0.25,
        "fc": 0.5,
    }


def test_a_layer_keeps_its_colour_and_a_single_step_shows_plain_shares(tmp_path):
    write_run(tmp_path / "a", plain_candidate(0, 0.5))
    write_run(tmp_path / "b", replace(plain_candidate(5, 0.5), id=0), plain_candidate(1, 0.6))
    (bars,), areas = (composition_chart(each).data for each in selected(tmp_path))
    assert (bars["x"], bars["y"]) == (["conv", "fc"], [0.5, 0.5])
    colours = {each["name"]: each["fillcolor"] for each in areas}
    assert bars["marker"]["color"] == [colours["conv"], colours["fc"]]
    assert len({*colours.values()}) == 3


def test_the_predictors_chart_gives_its_error_and_rank_correlation(tmp_path):
    pairs = enumerate([(0.5, 0.52), (0.6, 0.66), (0.7, 0.64), (0.8, 0.82)])
    guessed = (plain_candidate(at, y, notes={"predicted_accuracy": p}) for at, (y, p) in pairs)
    write_run(tmp_path / "run", *guessed)
    note = prediction_charts(*selected(tmp_path))[0].note
    assert "error is 4 points, and Spearman's rank correlation is 0.80" in note


@pytest.mark.parametrize(
    ("strategy", "why"), [("random", "random uses no predictor"), ("guided", "first needs scores")]
)
def test_a_chart_without_predictions_says_why(tmp_path, strategy, why):
    write_run(tmp_path / "run", plain_candidate(0, 0.5), strategy=strategy, predictor="gp")
    (chart,) = prediction_charts(*selected(tmp_path))
    assert why in chart.note


def test_estimated_watts_give_the_serving_rate_of_their_run(tmp_path):
    journal = write_run(tmp_path / "run", plain_candidate(0, 0.5))
    journal.ledger = replace(journal.ledger, power=PowerModel(idle_watts=2, images_per_second=50))
    journal.commit()
    (chart,) = curve_charts(selected(tmp_path), [m.WATTS])
    assert "idles at 2 W and serves 50 images a second" in chart.note


def test_the_layers_costs_add_up_to_the_networks():
    text = (
        "layer:conv-block num-filters:8 layer:residual layer:separable down:pool input:0,1 "
        "layer:dropout rate:0.1 layer:fc act:softmax input:2,3"
    )
    network = Architecture.parse(text, (8, 8, 3), 2)
    _, *layers = blocks_of(str(network), IMAGES)
    assert layers[0].macs == 8 * 8 * 3 * 3 * 3 * 8
    assert layers[2].inputs == (1, 2)
    assert sum(each.macs for each in layers) == network.macs
    assert sum(each.parameters for each in layers) == network.parameters


@pytest.mark.parametrize(
    ("architecture", "blocks"),
    [
        ("layer:from-a-plugin layer:fc", 3),
        ("input conv pool output : 0>1 1>2 2>3 0>3", 4),
        ("|conv~0|+|none~0|pool~1|", 4),
    ],
)
def test_a_network_of_unknown_cost_is_still_drawn(architecture, blocks):
    (nodes,) = network_chart(Design(architecture), IMAGES).data
    assert len(nodes["y"]) == blocks


def test_a_confusion_matrix_of_many_classes_keeps_the_worst():
    counts = [(at, at, 9) for at in range(100)] + [(99, 0, 5)]
    chart = confusion_chart(Final(0, Stage(0.9), None, 0.9, tuple(counts)), range(100))
    assert chart.data[0]["y"][-1] == "99"
    assert "40 of 100 classes" in chart.note


@pytest.mark.parametrize(
    ("parent", "child", "expected"),
    [
        ("layer:a layer:fc", "layer:b n:1 layer:a layer:fc", ["added layer 0: b n:1"]),
        ("layer:a layer:b layer:fc", "layer:a layer:fc", ["removed layer 1: b"]),
        ("layer:b layer:a n:1", "layer:a n:2", ["removed layer 0: b", "layer 0 (a): n 1 → 2"]),
        ("layer:a n:1 layer:fc", "layer:a n:2 layer:fc", ["layer 0 (a): n 1 → 2"]),
        ("layer:a layer:fc", "layer:a layer:fc input:-1,0", ["layer 1 (fc): now reads -1, 0"]),
        ("layer:fc learning:adam lr:1", "layer:fc learning:adam lr:2", ["lr 1 → 2"]),
        ("|conv~0|+|none~0|pool~1|", "|conv~0|+|conv~0|pool~1|", ["none~0 → conv~0"]),
        ("input a output : 0>1 1>2", "input a output : 0>1 0>2 1>2", ["added 0>2"]),
    ],
)
def test_a_mutation_is_told_by_what_it_changed(parent, child, expected):
    assert changes(parent, child) == expected


def test_a_lineage_ends_even_where_records_form_a_loop():
    candidates = [plain_candidate(at, 0.5, parent=parent) for at, parent in enumerate([1, 0, 1])]
    assert [each.id for each in lineage(candidates, 2)] == [2, 1, 0]


def test_a_lone_accuracy_gets_an_axis_that_ends_at_100_percent(tmp_path):
    candidate = plain_candidate(0, 0.86)
    stage = replace(candidate.stages[0], losses=(2.0, 1.0))
    write_run(tmp_path / "run", replace(candidate, stages=(stage,)))
    (history,) = selected(tmp_path)[0].runs
    assert learning_chart(history, history.best).layout["yaxis2"]["range"] == [0, 1]


@pytest.mark.parametrize(("other", "warned"), [("accuracy", False), ("frugal", True)])
def test_a_chart_of_different_fitness_functions_says_so(tmp_path, other, warned):
    evolve(tmp_path / "a", 5, 0, fitness="accuracy")
    evolve(tmp_path / "b", 5, 0, fitness=other)
    selections = [Selection(Library(tmp_path).experiment(title), "generation") for title in "ab"]
    (figure,) = curve_charts(selections, [m.FITNESS])
    assert ("define fitness differently" in figure.note) == warned
