"""Stopping, killing, resuming and extending."""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest
from sklearn.datasets import load_digits

import wattnas
from wattnas.deploy.cost_models import UnmeasuredError
from wattnas.deploy.target import DeployTarget
from wattnas.errors import UserError
from wattnas.inference.model import OnnxModel
from wattnas.runs.folder import read_split_record
from wattnas.runs.journal import Journal
from wattnas.runs.ledger import Trainee
from wattnas.workers.measuring import RemoteCostModel

EVALUATIONS = 20


def history(run):
    return [
        (each.design, each.parent, each.notes, [(s.valid_accuracy, s.images) for s in each.stages])
        for each in run.record.candidates
    ]


def front(run):
    return [(pick.id, pick.valid_accuracy, pick.test_accuracy) for pick in run.front]


def start(folder, options, until):
    """A search in another process, once `until` holds for its run."""
    command = [sys.executable, "-m", "wattnas", "search", "digits", "--out", folder, *options]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(UserError):
            if until(wattnas.open(folder).record):
                return process
        time.sleep(0.01)
    pytest.fail(f"The search ended first: {process.stderr.read()}")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, quick):
    return wattnas.search(
        "digits", out=tmp_path_factory.mktemp("run"), evaluations=EVALUATIONS, **quick
    )


@pytest.fixture
def copy(undisturbed, tmp_path):
    return shutil.copytree(undisturbed.folder, tmp_path / "copy")


def test_killed_search_resumes_to_the_same_front(tmp_path, quick, quick_options, undisturbed):
    options = [*quick_options, f"--evaluations={EVALUATIONS}"]
    moments = [
        lambda run: len(run.candidates) >= 14,
        lambda run: run.ledger.rounds[0].trainees,
    ]
    for moment in moments:
        process = start(tmp_path, options, moment)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.communicate(timeout=30)  # which ends only when no worker holds the pipes
        assert workers
        assert not wattnas.open(tmp_path).finished
    resumed = wattnas.search("digits", out=tmp_path, evaluations=EVALUATIONS, **quick)
    assert history(resumed) == history(undisturbed)
    assert front(resumed) == front(undisturbed)


def test_an_extended_search_has_the_history_of_one_left_alone(tmp_path, quick, undisturbed):
    first = wattnas.search("digits", out=tmp_path, evaluations=EVALUATIONS - 6, **quick)
    models = {path: path.read_bytes() for path in (tmp_path / "finalists").iterdir()}
    extended = wattnas.search("digits", out=tmp_path, evaluations=EVALUATIONS, **quick)
    assert history(extended) == history(undisturbed)
    assert models == {path: path.read_bytes() for path in models}
    assert all(extended[pick.id].valid_accuracy >= pick.valid_accuracy for pick in first.front)


def test_another_seed_gives_another_history(tmp_path, quick, undisturbed):
    other = wattnas.search("digits", out=tmp_path, evaluations=3, seed=1, **quick)
    assert history(other) != history(undisturbed)[:3]


def test_a_finished_run_is_left_as_it_is(copy, quick, undisturbed):
    again = wattnas.search("digits", out=copy, evaluations=EVALUATIONS, **quick)
    assert again.record.ledger == undisturbed.record.ledger
    assert again.record.candidates == undisturbed.record.candidates


def test_a_resume_with_other_settings_or_data_is_refused(copy, quick, undisturbed, tmp_path):
    (grammar := tmp_path / "other.grammar").write_text("<features> ::= layer:batch-norm")
    digits = load_digits()
    images, labels = (digits.images * 15).astype("uint8"), digits.target
    for data, changes, message in [
        ("digits", {"seed": 5, "max_macs": 9}, "seed=0, not 5; max_macs=None, not 9"),
        ("digits", {"grammar": grammar}, "another grammar"),
        ((images, labels), {}, "differs in content"),
        ((images, labels + (labels == 9)), {}, r"\(new: 10; gone: 9\)"),
    ]:
        with pytest.raises(UserError, match=message):
            wattnas.search(data, out=copy, evaluations=30, **quick, **changes)
    assert wattnas.open(copy).record.candidates == undisturbed.record.candidates


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_search_leaves_a_front_to_export(tmp_path, quick, quick_options, stop):
    process = start(tmp_path, [*quick_options, "--budget=1h"], lambda run: run.candidates[1:])
    with pytest.raises(UserError, match="Another command is working on"):
        wattnas.search("digits", out=tmp_path, budget="1h", **quick)
    process.send_signal(stop)
    output, messages = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "Provisional front" in output
    assert "Traceback" not in messages

    run = wattnas.open(tmp_path)
    assert all(pick.status == "ok" for pick in run.candidates)
    with pytest.raises(UserError, match="leaves time to finish"):
        wattnas.search("digits", out=tmp_path, budget="1s", **quick)
    assert run.best().export(tmp_path / "model.onnx").stat().st_size


def test_a_budget_is_summed_over_commands(tmp_path, quick):
    settings = quick | {"workers": 2, "strategy": "pareto"}
    spent = wattnas.search("digits", out=tmp_path, budget="8s", **settings).record.spent.seconds
    assert (
        wattnas.search("digits", out=tmp_path, budget="8s", **settings).record.spent.seconds
        == spent
    )
    left = []
    extended = wattnas.search(
        "digits",
        out=tmp_path,
        budget=spent + 6,
        on_progress=lambda progress: left.append(progress.seconds_left),
        **settings,
    )
    assert max(left) < 6
    assert [each.finished for each in extended.record.ledger.rounds] == [True, True]


def test_train_continues_a_candidate_or_adds_a_network(copy, undisturbed):
    before = next(pick for pick in undisturbed.candidates if not pick.finalist)
    after = wattnas.train("digits", before.architecture, out=copy, budget="1s", workers=1)
    assert (after.id, after.finalist) == (before.id, True)
    assert after.images_trained > before.images_trained
    assert wattnas.train("digits", before.id, out=copy, budget="1s").record == after.record

    added = wattnas.train("digits", "layer:fc", out=copy, budget="1s", workers=1)
    assert (added.id, added.parameters, added.finalist) == (EVALUATIONS, 650, True)
    assert history(wattnas.open(copy))[:EVALUATIONS] == history(undisturbed)


def test_a_training_that_fails_leaves_the_run_finished(copy, undisturbed):
    diverging = "layer:fc num-units:9 layer:fc learning:gradient-descent lr:1e30"
    with pytest.raises(UserError, match="diverged"):
        wattnas.train("digits", diverging, out=copy, budget="1s", workers=1)
    run = wattnas.open(copy)
    assert (run.finished, front(run)) == (True, front(undisturbed))
    assert run[EVALUATIONS].status == "failed"


def test_a_killed_worker_and_a_pause_cost_no_candidate(tmp_path, quick_options, undisturbed):
    options = [*quick_options, f"--evaluations={EVALUATIONS}", "--set=patience=4"]
    with start(tmp_path, options, lambda run: run.candidates) as process:
        family = [(search := psutil.Process(process.pid)), *search.children()]
        [worker] = (each for each in family if "LokyProcess" in str(each.cmdline()))
        worker.suspend()
        time.sleep(0.5)  # by when the search waits for it
        search.suspend()
        time.sleep(5)
        search.resume()
        time.sleep(0.2)
        worker.kill()
        messages = process.communicate(timeout=120)[1]
    assert process.returncode == 0, messages
    run = wattnas.open(tmp_path)
    assert (history(run), front(run)) == (history(undisturbed), front(undisturbed))


def test_a_finalist_whose_piece_is_missing_gets_its_whole_training(copy, quick, undisturbed):
    journal = Journal(wattnas.open(copy).record)
    number = next(pick.id for pick in undisturbed.candidates if not pick.finalist)
    half_trained = Trainee(number, pieces=1, progress=0.5, images=1, losses=(99.0,))
    journal.update(replace(journal.ledger.rounds[0], finished=False, trainees=(half_trained,)))
    journal.commit()
    run = wattnas.search("digits", out=copy, evaluations=EVALUATIONS, **quick)
    [trainee] = run.record.ledger.rounds[0].trainees
    assert (trainee.pieces, trainee.progress, 99.0 in trainee.losses) == (1, 1, False)


def test_on_another_target_all_is_timed_again_and_no_reading_is_lost(copy, quick, monkeypatch):
    run, timed = wattnas.open(copy).record, []
    here, broken = run.candidates[0].energy, run.candidates[3].design.architecture
    there = replace(here, device="another")
    header = replace(run.header, settings=run.header.settings | {"module_archive": True})
    journal = Journal.create(copy, header, read_split_record(copy))
    journal.ledger = run.ledger
    for each in run.candidates:
        modules = tuple(replace(module, energy=there) for module in each.modules)
        final = each.final and replace(each.final, energy=there)
        journal.commit(replace(each, energy=there, modules=modules, final=final))
    before = wattnas.open(copy).record.candidates

    def estimate(model, files):
        timed.extend(OnnxModel(file).card.details["architecture"] for file in files)
        if timed[-1] == broken:
            raise UnmeasuredError("unmeasured")
        return [here] * len(files)

    def stop(progress):
        raise KeyboardInterrupt

    monkeypatch.setattr(RemoteCostModel, "estimate", estimate)
    with pytest.raises(KeyboardInterrupt):
        wattnas.search(
            "digits", out=copy, evaluations=30, module_archive=True, on_progress=stop, **quick
        )
    modules = {module.layers for each in before for module in each.modules} - {""}
    assert EVALUATIONS < len(timed) <= EVALUATIONS + len(modules)
    after = wattnas.open(copy).record
    assert after.ledger.target == DeployTarget.of(here)
    energies = [each.latest_energy for each in after.candidates]
    assert energies == [here] * 3 + [None] + [here] * (len(energies) - 4)
    assert {module.energy for each in after.candidates for module in each.modules} == {here, None}
    back = [each.on_target(DeployTarget.of(there)) for each in after.candidates]
    assert [replace(each, other_readings={}) for each in back] == before
