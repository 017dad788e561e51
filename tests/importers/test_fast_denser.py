import json
import math
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wattnas
from wattnas.errors import UserError
from wattnas.runs.generations import generations
from wattnas.runs.journal import Journal
from wattnas.runs.ledger import DataFacts, Header
from wattnas.runs.records import Limits

OUTPUT = "layer:fc act:softmax num-units:20 bias:True input:0 learning:adam lr:0.01"
FAILED = -1


def individual(slot, units, fitness):
    metrics = {"loss": [2.0, math.nan, math.inf], "acc": [0.1], "val_acc": [math.nan]}
    return {
        "id": slot,
        "phenotype": f"layer:fc act:relu num-units:{units} bias:True input:-1 {OUTPUT}",
        "fitness": fitness,
        "metrics": None if fitness == FAILED else metrics | {"accuracy_test": fitness},
        "trainable_parameters": -1 if fitness == FAILED else 1234,
        "num_epochs": 3,
        "time": 2.0,
    }


@pytest.fixture
def source(tmp_path):
    return tmp_path / "experiment"


@pytest.fixture
def write(source):
    """Write a generation of (hidden units, fitness) pairs, in slot order."""

    def write(generation, *members, run=0):
        path = source / f"run_{run}" / f"gen_{generation}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([individual(at, *each) for at, each in enumerate(members)]))
        return path

    return write


@pytest.fixture
def imported(source, tmp_path):
    def imported():
        first, *_ = wattnas.import_results(source, tmp_path / "out")
        record = wattnas.open(first.folder).record
        json.dumps(record.summary(), allow_nan=False)
        return record

    return imported


def best_fitness(run):
    return {
        number: max(fitness)
        for number, members in generations(run.candidates).items()
        if (fitness := [each.stages[-1].fitness for each in members if each.stages])
    }


def test_a_real_experiment_opens_as_a_run_and_a_table(reference_data, cli, tmp_path):
    experiment = reference_data / "fast-denser" / "experiment"
    assert not cli("import", experiment, tmp_path).stderr
    shown = json.loads(cli("show", tmp_path / "run_0", "--json").stdout)
    best = shown["front"][-1]
    assert (best["valid_accuracy"], best["generation"], best["parent"]) == (0.362, 3, 0)
    assert (best["test_accuracy"], best["joules_per_image"]) == (None, None)
    assert (best["parameters"], shown["provisional"]) == (30_754 - 12, False)  # running statistics
    assert (shown["settings"]["seed"], shown["settings"]["train_time"]) == (3, 1)

    run = wattnas.open(tmp_path / "run_0")
    assert best_fitness(run.record) == {0: 0.284, 1: 0.252, 2: 0.214, 3: 0.362}
    assert sum(len(pick.stages) for pick in run) == 19
    assert len(wattnas.open_table(run.folder).graphs) == len(run.candidates) == 12
    assert run.plot().data


def test_each_generation_keeps_its_best_fitness_whatever_repeats_or_fails(write, imported):
    rng, expected = Random(0), {}
    for generation in sorted(rng.sample(range(120), 100)):
        pool = range(1 + generation // 3, 5 + generation // 3)
        members = [(rng.choice(pool), rng.choice([FAILED, rng.random()])) for _ in range(5)]
        write(generation, *members)
        if (best := max(fitness for _, fitness in members)) != FAILED:
            expected[generation] = best
    run = imported()
    assert best_fitness(run) == expected
    assert all(each.parent is None or each.parent < each.id for each in run.candidates)
    assert run.spent.seconds == run.training_seconds == 100 * 5 * 2


def test_a_network_is_one_candidate_with_a_stage_for_each_success(write, imported):
    write(0, (1, 0.5), (2, 0.6))
    write(9, (2, 0.7), (3, FAILED), (2, 0.4), (4, 0.1))
    write(10, (2, FAILED), (5, 0.3))
    _, parent, failed, child, orphan = imported().candidates
    stages = [(each.generation, each.valid_accuracy, each.losses) for each in parent.stages]
    assert stages == [(0, 0.6, (2.0,)), (9, 0.4, (2.0,)), (9, 0.7, (2.0,))]
    assert (parent.generation, parent.failure, parent.notes) == (9, None, {"failed_in": [10]})
    assert (failed.summary()["status"], failed.generation) == ("failed", 9)
    assert [each.parent for each in (parent, failed, child, orphan)] == [None, 1, 1, None]
    assert child.design.parameters == (3 + 1) * 4 + (32 * 32 * 4 + 1) * 20


def test_a_network_that_we_cannot_build_keeps_its_phenotype(write, imported, tmp_path):
    path = write(0, (1, 0.5), (2, 0.6))
    path.write_text(path.read_text().replace("layer:fc act:relu", "layer:gru act:relu", 1))
    design = imported().candidates[0].design
    assert design.architecture == json.loads(path.read_text())[0]["phenotype"]
    assert (design.parameters, design.macs) == (1234, None)
    assert len(wattnas.open_table(tmp_path / "out" / "run_0").graphs) == 2


def test_what_a_killed_experiment_leaves_is_skipped_with_a_warning(write, imported, caplog):
    write(0, (1, 0.5))
    for path in (write(1, (2, 0.6)), write(0, (1, 0.5), run=1)):
        path.write_text(path.read_text()[:50])
    assert len(imported().candidates) == 1
    assert "gen_1.csv is cut short" in caplog.text
    assert "run_1 has no complete generation" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "is damaged"),
        ('[{"id": 0}]', "0.phenotype: Field required"),
        (json.dumps([individual(0, 1, 7.5)]), "7.5, which is no accuracy"),
    ],
)
def test_a_faulty_generation_is_named_before_anything_is_written(
    write, imported, tmp_path, text, message
):
    write(0, (1, 0.5))
    write(0, run=1).write_text(text)
    write(1, (1, 0.5), run=1)
    with pytest.raises(UserError, match=f"gen_0.csv.*{message}"):
        imported()
    assert not (tmp_path / "out").exists()


@settings(max_examples=70)
@given(
    st.sampled_from([*individual(0, 8, 0.5)]),
    st.sampled_from([None, -1, 1e308, math.nan, 10**30, "", "layer:fc", [], {"accuracy_test": 2}]),
)
def test_any_value_in_a_generation_gives_a_run_or_a_message(tmp_path_factory, field, value):
    folder = tmp_path_factory.mktemp("odd")
    members = [individual(at, 8 + at, 0.5) | {field: value} for at in range(2)]
    (folder / "gen_0.csv").write_text(json.dumps(members))
    with suppress(UserError):
        (run,) = wattnas.import_results(folder, folder / "out")
        assert json.dumps(wattnas.open(run.folder).record.summary(), allow_nan=False)


def test_one_run_keeps_its_number_and_takes_its_seed(write, source, tmp_path):
    folder = write(0, (1, 0.5), run=1).parent
    (source / "config.json").write_text('{"EVOLUTIONARY": {"random_seeds": [100, 200]}}')
    [run] = wattnas.import_results(folder, tmp_path / "out")
    assert (run.folder.name, run.record.header.settings["seed"]) == ("run_1", 200)


def test_a_config_that_we_cannot_honour_does_not_stop_the_import(write, source, imported, caplog):
    write(0, (1, 0.5))
    config = {"TRAINING": {"datagen": "ImageDataGenerator(rotation_range=9)"}}
    (source / "config.json").write_text(json.dumps(config))
    assert imported().header.settings["strategy"] == "denser"
    assert "rotation_range" in caplog.text


def test_importing_again_refreshes(write, imported):
    write(0, (1, 0.5))
    imported()
    write(1, (1, 0.5), (2, 0.6))
    assert len(imported().candidates) == 2


def test_nothing_but_an_import_is_replaced(write, source, tmp_path):
    write(0, (1, 0.5))
    (searched := tmp_path / "searched" / "run_0").mkdir(parents=True)
    Journal.create(searched, Header({}, "energy", Limits(), DataFacts("digits", ""), None, {}))
    for dest in (source, searched.parent):
        before = {path: path.read_bytes() for path in dest.glob("*/*")}
        with pytest.raises(UserError, match="not an earlier import"):
            wattnas.import_results(source, dest)
        assert {path: path.read_bytes() for path in dest.glob("*/*")} == before


def test_a_wrong_source_says_what_to_give(write, tmp_path):
    wrong = {write(0): "Give its folder", tmp_path: "run_0/gen_0.csv", tmp_path / "no": "not exist"}
    for source, message in wrong.items():
        with pytest.raises(UserError, match=message):
            wattnas.import_results(source, tmp_path / "out")
