"""The (1+λ) strategy, its fitness functions, the module archive and the presets."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

import wattnas
from wattnas.energy.meter import Meter
from wattnas.engine.fitness import fitness_function
from wattnas.engine.module_archive import ModuleArchive
from wattnas.errors import UserError
from wattnas.evaluation.jobs import JobRunner
from wattnas.runs.generations import generations
from wattnas.settings.model import Settings
from wattnas.workers.config import Failure
from wattnas.workers.measuring import RemoteCostModel

SMALL = """
<features> ::= layer:conv [num-filters,int,1,4,24] filter-shape:3 <act>
             | layer:pool-max kernel-size:2 [stride,int,1,1,2] | layer:batch-norm
<classification> ::= layer:fc [num-units,int,1,8,64] <act>
<act> ::= act:relu | act:linear
<softmax> ::= layer:fc
<learning> ::= learning:adam [lr,float,1,0.001,0.02] batch_size:64 early_stop:5
"""


@pytest.fixture(scope="module")
def small(tmp_path_factory, quick):
    (grammar := tmp_path_factory.mktemp("grammar") / "small.grammar").write_text(SMALL)
    return quick | {"grammar": grammar, "finalists": 2}


@pytest.fixture(scope="module")
def baseline(small):
    return small | {"preset": "denser-baseline", "inherit": False}


@pytest.fixture(scope="module")
def baseline_run(tmp_path_factory, baseline):
    return wattnas.search("digits", out=tmp_path_factory.mktemp("run"), evaluations=32, **baseline)


@pytest.fixture(scope="module")
def power_run(tmp_path_factory, small):
    folder, settings = tmp_path_factory.mktemp("run"), small | {"preset": "denser-skip"}
    wattnas.search("digits", out=folder, evaluations=8, **settings)
    return wattnas.search("digits", out=folder, evaluations=28, **settings)


def fitness_of(member):
    return member.stages[-1].fitness


def test_each_generation_is_four_offspring_of_the_last_ones_fittest(baseline_run):
    history = generations(baseline_run.record.candidates)
    assert [each.parent for each in history[0]] == [None] * 4
    for number in range(1, max(history)):
        parent = max(history[number - 1], key=fitness_of)
        born = [each for each in history[number] if each.born == number]
        [now] = [each for each in history[number] if each.born != number]
        assert {each.parent for each in born} == {parent.id} == {now.id}
        assert len(born) + len(now.stages) - len(parent.stages) == 4
        assert now.stages[: len(parent.stages)] == parent.stages  # It is never trained afresh.
    assert len({pick.architecture for pick in baseline_run}) == 32


def test_a_parent_that_trained_longer_meets_the_best_offspring_on_equal_terms(baseline_run):
    history, trials = generations(baseline_run.record.candidates), 0
    for number in range(1, max(history)):
        leader = max(history[number], key=fitness_of)
        born = [each for each in history[number] if each.born == number]
        best, *others = sorted(born, key=lambda each: -each.stages[0].fitness)
        assert all(len(each.stages) == 1 for each in others)
        if leader.born != number and len(leader.stages) > 1:
            assert best.stages[-1].images == leader.stages[-1].images
            trials += 1
    assert trials


def test_a_stopped_evolution_goes_on_to_the_same_history(tmp_path, baseline, baseline_run):
    def stop(progress):
        if len(progress.run.candidates) > 6 and progress.phase == "searching":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wattnas.search("digits", out=tmp_path, evaluations=32, on_progress=stop, **baseline)
    resumed = wattnas.search("digits", out=tmp_path, evaluations=32, **baseline)

    def history(run):
        return [
            (each.design.architecture, [(s.generation, s.fitness) for s in each.stages])
            for each in run.record.candidates
        ]

    assert history(resumed) == history(baseline_run)


def test_further_training_never_costs_the_champion(tmp_path, baseline, baseline_run, monkeypatch):
    for each in baseline_run.record.candidates:
        scores = [stage.fitness for stage in each.stages]
        assert scores == sorted(scores)

    def run(runner, job, *others, real=JobRunner.run, **options):
        continued = job.weights and job.then == "validate"
        return Failure("crashed") if continued else real(runner, job, *others, **options)

    monkeypatch.setattr(JobRunner, "run", run)
    settings = baseline | {"mutations": {"train_longer": 1}}
    troubled = wattnas.search("digits", out=tmp_path, evaluations=8, **settings)
    assert max(len(pick.stages) for pick in troubled) > 1
    assert {pick.status for pick in troubled} == {"ok"}


def test_the_fittest_is_a_finalist(baseline_run, power_run):
    for run in (baseline_run, power_run):
        assert run.fittest().finalist
        assert run.fittest().fitness == max(pick.fitness for pick in run)


@pytest.mark.parametrize(
    ("settings", "full", "early", "expected"),
    [
        ({}, 0.9, 0.7, 0.9),
        ({"fitness": "f1"}, 0.9, 0.7, 0.8 + 0.7 + 1 / 50),
        ({"fitness": "f2"}, 0.7, 0.9, 0.7 + 0.85 + 10 / 50),
        ({"fitness": "f3"}, 0.8, 0.85, 1.65),
        ({"fitness": "f3"}, 0.81, 0.1, 0.91 + 10 / 50),
        ({"fitness": "f3"}, 0.1, 0.86, 0.96 + 10 / 50),
        ({"fitness": "f3", "full_threshold": 0.95}, 0.9, 0.1, 1.0),
        ({"fitness": "f2", "early_threshold": 0.5, "power_weight": 5}, 0.7, 0.9, 1.2 + 5 / 50),
    ],
)
def test_fitness_follows_the_thesis(settings, full, early, expected):
    metrics = {"valid_accuracy": full, "early_valid_accuracy": early, "watts": 50, "early_watts": 9}
    assert fitness_function(Settings(**settings))(metrics) == pytest.approx(expected)


def test_any_function_of_the_metrics_steers_and_never_sees_test_data(tmp_path, baseline):
    seen = []

    def smallness(metrics):
        seen.append(metrics["test_accuracy"])
        return -metrics["parameters"]

    for count in (6, 14):
        run = wattnas.search(
            "digits", out=tmp_path, evaluations=count, fitness=smallness, **baseline
        )
    assert run.fittest().parameters == min(pick.parameters for pick in run)
    assert set(seen) == {None}
    with pytest.raises(UserError, match=r"fitness=smallness\(\), not accuracy"):
        wattnas.search("digits", out=tmp_path, evaluations=20, **baseline)


def test_f3_goes_by_both_partitions_and_the_watts_of_the_full_one(power_run):
    for each in power_run.record.candidates:
        stage = each.stages[-1]
        full, early = stage.valid_accuracy, stage.parts["early"].valid_accuracy
        reward = 10 / each.energy.watts if full > 0.8 or early > 0.85 else 0
        assert stage.fitness == pytest.approx(full + early + reward)


def test_each_module_is_measured_once_and_the_archive_survives_a_resume(power_run):
    candidates, readings = power_run.record.candidates, {}
    for module in (module for each in candidates for module in each.modules):
        assert readings.setdefault(module.layers, module.energy) == module.energy
        assert module.energy.watts > 0
    before, after = (
        {m.layers for c in part for m in c.modules} for part in (candidates[:8], candidates[8:])
    )
    assert before & after
    mutations = power_run.record.summary()["mutations"]
    assert mutations.keys() >= {"reuse_module", "remove_module"}
    assert {len(each.modules) for each in candidates} > {2}


def test_modules_are_reused_in_inverse_proportion_to_their_watts(power_run):
    first = power_run.record.candidates[0]
    modules = [
        replace(module, energy=replace(module.energy, watts=watts))
        for module, watts in zip(first.modules, (30, 90), strict=True)
    ]
    archive, rng = ModuleArchive([replace(first, modules=tuple(modules))]), Random(0)
    drawn = Counter(archive.draw(rng).plan.rule for _ in range(4000))
    assert drawn["features"] / 4000 == pytest.approx(0.75, abs=0.02)


def test_each_technique_can_be_switched_off_alone(tmp_path, small, power_run):
    def has_skips(run):
        return any("," in pick.architecture for pick in run)

    off = {"partition": False, "module_archive": False, "levels_back": 1, "fitness": "accuracy"}
    run = wattnas.search(
        "digits", out=tmp_path, evaluations=10, preset="denser-skip", **small | off
    )
    assert has_skips(power_run)
    assert not has_skips(run)
    assert not any("middle_point" in pick.architecture for pick in run)
    assert {module["energy"] for pick in run for module in pick.modules} == {None}


def test_with_a_sensor_the_fitness_goes_by_its_watts(tmp_path, small, monkeypatch):
    def measure(model, files, seconds):
        return [replace(each, source="rapl", watts=40.0) for each in model.estimate(files)]

    monkeypatch.setattr(Meter, "source", "rapl")
    monkeypatch.setattr(RemoteCostModel, "measure", measure)
    settings = small | {"preset": "denser-power", "full_threshold": 0, "finalists": 1}
    run = wattnas.search("digits", out=tmp_path, evaluations=3, **settings)
    for each in run.record.candidates:
        early = each.stages[-1].parts["early"]
        assert {each.energy.source, early.energy.source, each.modules[0].energy.source} == {"rapl"}
        accuracies = each.stages[-1].valid_accuracy + early.valid_accuracy
        assert each.stages[-1].fitness == pytest.approx(accuracies + 10 / 40)
    monkeypatch.undo()
    with pytest.raises(UserError, match="measures each candidate with a sensor"):
        wattnas.search("digits", out=tmp_path, evaluations=5, **settings)


def test_a_small_budget_scales_the_training_time_down_and_says_so(tmp_path, cli):
    options = "--preset denser-baseline --budget 15s --workers 1 --set augmentation.shift=0"
    done = cli("search", "digits", "--out", tmp_path, *options.split())
    assert "not 600" in done.stderr
    assert "The fittest is" in done.stdout
    assert wattnas.open(tmp_path).record.ledger.stage_seconds < 1


def test_fast_densers_command_line_and_files_work_unchanged(tmp_path, cli, reference_data):
    for name in ("config.json", "cnn.grammar"):
        shutil.copy(reference_data / "fast-denser" / name, tmp_path)
    flags = "-d digits -c config.json -g cnn.grammar -r 2 --workers 1 --set train_time=0.1"
    for count in (1, 2):
        cli(*flags.split(), f"--set=generations={count}", cwd=tmp_path)
        shown = json.loads(cli("show", tmp_path / "experiments" / "run_2", "--json").stdout)
        assert {each["generation"] for each in shown["candidates"]} == set(range(count))
        assert not shown["provisional"]
    assert shown["settings"]["seed"] == 300
    used = {name: value for name, value in shown["augmentation"].items() if value}
    assert used == {"shift": 4, "mirror": True}
    assert (
        "no seed for run 14" in cli(*flags.split(), "-r", 14, cwd=tmp_path, succeeds=False).stderr
    )


def test_evolution_ends_when_the_epochs_are_spent(tmp_path, baseline):
    run = wattnas.search("digits", out=tmp_path, evaluations=99, max_epochs=3, **baseline)
    assert max(pick.generation for pick in run) == 1  # A generation has 4 x 512 of 1,197 images.


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "denser-pwr"}, "Did you mean denser-power"),
        ({"strategy": "denser", "fitness": "f4"}, "no fitness named f4"),
        ({"fitness": "f3"}, "Add --strategy denser"),
        ({"strategy": "denser", "mutations": {"add_layr": 1}}, "Did you mean add_layer"),
        ({"strategy": "denser", "mutations": {"add_layer": 25}}, "mutations.add_layer is 25"),
    ],
)
def test_a_mistake_is_named_before_any_training(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        wattnas.search("digits", out=tmp_path, **settings)
