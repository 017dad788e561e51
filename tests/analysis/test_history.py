import json
import sqlite3
from dataclasses import replace

import pytest

from wattnas.analysis.curves import mean_over_runs
from wattnas.analysis.experiments import Selection, common_axis, messages
from wattnas.analysis.library import Library
from wattnas.errors import UserError
from wattnas.runs.records import Stage

from .synthetic import plain_candidate, write_run


def only_run(folder):
    library = Library(folder)
    return library.experiment(library.titles[0]).runs[0]


def execute(folder, statement):
    with sqlite3.connect(folder / "run.sqlite") as database:
        database.execute(statement)
    database.close()


def test_a_generations_best_is_its_fittest_as_it_stood_then(tmp_path):
    def member(number, *stages, parent=None):
        stages = tuple(Stage(a, generation=g, fitness=f) for g, a, f in stages)
        born = plain_candidate(number, 0.5, generation=stages[-1].generation, parent=parent)
        return replace(born, stages=stages)

    write_run(
        tmp_path / "run",
        member(0, (0, 0.9, 1.0)),
        member(1, (0, 0.6, 2.0), (2, 0.8, 4.0)),
        member(2, (1, 0.7, 1.5), parent=1),
        plain_candidate(3, None, generation=1, parent=1),
    )
    history = only_run(tmp_path)
    best = history.course("generation", best_only=True)[["step", "id", "valid_accuracy"]]
    assert best.to_numpy().tolist() == [[0, 1, 0.6], [1, 1, 0.6], [2, 1, 0.8]]
    assert history.course("generation", best_only=False)["id"].tolist() == [0, 1, 1, 2, 3, 1]


def test_curves_over_evaluations_compare_first_stages_only_and_say_so(tmp_path):
    accuracies = [None, [0.5, 0.99], 0.4, None, 0.7, 0.7]
    write_run(tmp_path / "run", *(plain_candidate(*each) for each in enumerate(accuracies)))
    experiment = Library(tmp_path).experiment("run")
    selection = Selection(experiment, common_axis([experiment]))
    assert selection.course["step"].tolist() == [2, 3, 4, 5, 6]
    assert selection.course["id"].tolist() == [1, 1, 1, 4, 4]
    assert selection.course["valid_accuracy"].max() == 0.7
    assert "first stage" in selection.members


@pytest.mark.parametrize(
    ("axis", "best_only"), [("evaluation", True), ("generation", True), ("generation", False)]
)
def test_the_mean_carries_a_shorter_run_forward(tmp_path, axis, best_only):
    for number, (length, joules) in enumerate([(3, 2e-4), (1, 9e-4), (2, 4e-4)]):
        members = (plain_candidate(at, 0.5, joules, generation=at) for at in range(length))
        write_run(tmp_path / f"exp/run_{number}", *members, finished=number < 2)
    course = Selection(Library(tmp_path).experiment("exp"), axis, best_only).course
    assert mean_over_runs(course, "joules_per_image")["mean"].tolist() == pytest.approx([5e-4] * 3)


def test_runs_of_different_settings_get_a_message_but_not_those_of_different_seeds(tmp_path):
    for name, settings in {
        "a/run_0": {"seed": 0, "strategy": "guided", "finalists": 6, "population": 20},
        "a/run_1": {"seed": 1, "strategy": "guided", "finalists": 3, "population": 10},
        "b": {"seed": 2, "strategy": "random", "finalists": 6},
    }.items():
        write_run(tmp_path / name, plain_candidate(0, 0.5), **settings)
    assert messages([*map(Library(tmp_path).experiment, "ab")]) == [
        "The runs of a differ in finalists, so their mean mixes searches.",
        "These experiments differ in strategy.",
    ]


def test_numbered_runs_form_an_experiment_and_others_stand_alone(tmp_path):
    for name in ("a/run_0", "a/run_10", "a/run_2", "deep/er/one", ".hidden", "a/notes"):
        write_run(tmp_path / name, plain_candidate(0, 0.5))
    library = Library(tmp_path)
    assert library.titles == ["a", "a/notes", "deep/er/one"]
    assert [each.number for each in library.experiment("a").runs] == [0, 2, 10]
    assert Library(tmp_path / "a" / "run_2").titles == ["run_2"]


def test_a_run_is_read_again_only_once_it_has_changed(tmp_path):
    journal = write_run(tmp_path / "run", plain_candidate(0, 0.5))
    library = Library(tmp_path)
    (first,) = library.experiment("run").runs
    assert library.experiment("run").runs[0] is first
    journal.commit(plain_candidate(1, 0.6))
    assert library.experiment("run").runs[0].progress.candidates == 2


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM run",
        "DELETE FROM candidates WHERE id = 0",
        "UPDATE candidates SET record = '{'",
        """UPDATE candidates SET record = replace(record, '"parent":null', '"parent":7')""",
        "DROP TABLE candidates",
    ],
)
def test_a_damaged_run_is_a_message_beside_the_sound_ones(tmp_path, statement):
    for name in ("run_0", "run_1"):
        write_run(tmp_path / "exp" / name, plain_candidate(0, 0.5), plain_candidate(1, 0.6))
    execute(tmp_path / "exp" / "run_1", statement)
    experiment = Library(tmp_path).experiment("exp")
    assert [each.number for each in experiment.runs] == [0]
    (message,) = messages([experiment])
    assert message.startswith("Run 1 of exp cannot be read.")


@pytest.mark.parametrize("share", [None, 0, 0.5])
def test_a_half_copied_run_is_a_message_until_it_is_whole(tmp_path, share):
    write_run(tmp_path / "run_0", plain_candidate(0, 0.5))
    whole, copy = (tmp_path / "run_0" / "run.sqlite").read_bytes(), tmp_path / "run_1"
    (copy / "finalists").mkdir(parents=True)
    if share is not None:
        (copy / "run.sqlite").write_bytes(whole[: int(share * len(whole))])
    library = Library(tmp_path)
    assert list(library.experiment(tmp_path.name).damaged) == [1]
    (copy / "run.sqlite").write_bytes(whole)
    assert [each.number for each in library.experiment(tmp_path.name).runs] == [0, 1]


def test_different_data_of_one_name_get_a_message(tmp_path):
    for name in ("run_0", "run_1"):
        write_run(tmp_path / name, plain_candidate(0, 0.5))
    execute(tmp_path / "run_1", """UPDATE run SET header = replace(header, '"0123"', '"4567"')""")
    (message,) = messages([Library(tmp_path).experiment(tmp_path.name)])
    assert "different data" in message


def test_infinite_values_and_odd_notes_become_gaps(tmp_path):
    odd = plain_candidate(1, 0.75, notes={"predicted_accuracy": "high"})
    write_run(tmp_path / "run", plain_candidate(0, 0.5), odd)
    execute(tmp_path / "run", "UPDATE candidates SET record = replace(record, '0.75', 'Infinity')")
    rows = only_run(tmp_path).candidates
    assert rows["valid_accuracy"].isna().tolist() == [False, True]
    assert rows["predicted_accuracy"].isna().all()


def test_raw_fast_denser_results_are_to_be_imported(tmp_path):
    (tmp_path / "run_0").mkdir()
    (tmp_path / "run_0" / "gen_0.csv").write_text(json.dumps([]))
    with pytest.raises(UserError, match=f"Import them first: wattnas import {tmp_path} "):
        Library(tmp_path)
