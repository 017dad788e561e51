"""What a search on images promises."""

import numpy as np
import pytest
from PIL import Image

import wattnas
from wattnas.architecture.network import Architecture
from wattnas.data.augmentation import Augmentation
from wattnas.errors import UserError
from wattnas.spaces.space import Design, Space

HEAD = """
<softmax> ::= layer:fc
"""
ONE_LAYER = {
    "modules": [{"rule": "features", "fewest": 1, "most": 1, "initial": [1]}],
    "macros": ["learning"],
}
TROUBLE = """
import os, time
from typing import Literal
from wattnas.architecture.layers import Layer

COORDINATOR = os.environ.setdefault("TROUBLE_COORDINATOR", str(os.getpid()))

class Trouble(Layer):
    kind = "trouble"
    how: Literal["crash", "hang", "none"]

    def build(self, source):
        if str(os.getpid()) != COORDINATOR and self.how != "none":
            os._exit(9) if self.how == "crash" else time.sleep(600)
        return source
"""


def with_grammar(folder, features, learning="learning:muon"):
    path = folder / "my.grammar"
    path.write_text(f"<features> ::= {features}\n<learning> ::= {learning}\n{HEAD}")
    return {"grammar": path, "structure": ONE_LAYER, "out": folder / "run"}


def marks(labels, seed=0):
    """Noise with a bright bar: at the left for class 0, at the right for class 1."""
    images = np.random.default_rng(seed).integers(0, 160, (len(labels), 8, 8), np.uint8)
    images[labels == 0, 2:6, 1] += 90
    images[labels == 1, 2:6, 6] += 90
    return images, labels


def test_a_finished_front_holds_only_finalists_and_rises_with_cost(digits_run):
    front = digits_run.front
    assert digits_run.finished
    assert all(pick.finalist and pick.test_accuracy > 0.85 for pick in front)
    for key in ("valid_accuracy", "joules_per_image"):
        values = [getattr(pick, key) for pick in front]
        assert values == sorted(set(values))
    assert digits_run.best().test_accuracy > 0.95
    assert all(pick.test_accuracy is None for pick in digits_run.candidates if not pick.finalist)


def test_no_architecture_is_paid_for_twice_and_only_some_train_on(digits_run):
    records = digits_run.record.candidates
    assert len({each.design.architecture for each in records}) == len(records) == 16
    assert {each.stages[0].images for each in records} == {2048}
    assert {each.stages[1].images for each in records if each.stages[1:]} == {3 * 2048}
    assert 0 < sum(len(each.stages) > 1 for each in records) < 8


def test_the_search_records_what_it_spent(digits_run):
    spent = digits_run.record.spent
    assert 0 < digits_run.record.training_seconds < spent.seconds
    assert spent.joules > 0


def test_bad_candidates_are_recorded_and_the_search_goes_on(tmp_path, cli, quick_options):
    (tmp_path / "trouble.py").write_text(TROUBLE)
    options = with_grammar(
        tmp_path, "layer:trouble how:crash | layer:trouble how:hang | layer:trouble how:none"
    )
    arguments = ["--grammar", options["grammar"], "--set", f"structure={ONE_LAYER}", "--out", "run"]
    arguments += ["--plugin", "trouble.py", "--set", "patience=3", "--evaluations", 10]
    cli("search", "digits", *arguments, *quick_options, cwd=tmp_path)
    run = wattnas.open(tmp_path / "run")
    reasons = sorted((pick.failure or "fine").partition(":")[0] for pick in run.candidates)
    assert reasons == ["crashed", "fine", "hung"]
    assert "how:none" in run.best().architecture


def test_a_run_of_failures_stops_with_the_cause(tmp_path, quick):
    options = with_grammar(
        tmp_path, "layer:conv [num-filters,int,1,1,50] filter-shape:3", "learning:rmsprop lr:1e38"
    )
    with pytest.raises(UserError, match=r"10 candidates in a row failed.*diverged"):
        wattnas.search("digits", evaluations=40, **options, **quick)
    assert [pick.status for pick in wattnas.open(options["out"]).candidates] == ["failed"] * 10


def test_a_network_too_large_for_memory_is_refused_before_it_is_built(tmp_path, quick):
    options = with_grammar(tmp_path, "layer:conv num-filters:2000000000 filter-shape:3")
    with pytest.raises(UserError, match="out of memory: it would need about"):
        wattnas.search("digits", evaluations=2, **options, **quick)


def test_an_impossible_limit_fails_and_a_tight_one_yields_a_model(tmp_path, quick):
    for limit in ({"max_macs": 10}, {"max_latency": "0.001us"}):
        with pytest.raises(UserError, match="No network fits the limits"):
            wattnas.search("digits", out=tmp_path, evaluations=3, **limit, **quick)
    run = wattnas.search("digits", out=tmp_path, evaluations=3, max_parameters=340, **quick)
    assert run.front
    assert max(pick.parameters for pick in run.candidates) <= 340


def test_a_search_that_runs_out_of_networks_within_the_limit_says_so(tmp_path, quick, caplog):
    (grammar := tmp_path / "two.grammar").write_text(
        "<features> ::= layer:conv-block num-filters:4 | layer:conv-block num-filters:400\n"
        "<softmax> ::= layer:fc"
    )
    structure = {"modules": [{"rule": "features", "fewest": 1, "most": 1, "initial": [1]}]}
    settings = quick | {"grammar": grammar, "structure": structure | {"macros": []}}
    wattnas.search("digits", out=tmp_path / "run", evaluations=2, max_parameters=5000, **settings)
    assert "ends after 1 of 2 evaluations" in caplog.text


def test_a_limit_on_energy_holds_for_the_finalists(tmp_path, quick, digits_run):
    limit = np.median([pick.joules_per_image for pick in digits_run.candidates]) * 1.5
    run = wattnas.search("digits", out=tmp_path, evaluations=12, max_joules=limit, **quick)
    assert 0 < run.best().joules_per_image <= limit
    assert max(p.macs for p in run.candidates) < max(p.macs for p in digits_run.candidates)


def test_the_rare_class_is_found_and_a_harmful_mirror_is_not_used(tmp_path, quick):
    labels = (np.arange(2000) % 20 == 0).astype(int)
    settings = quick | {"augmentation": None, "first_stage_images": 4096}
    run = wattnas.search(marks(labels), out=tmp_path, evaluations=3, **settings)
    assert run.best().record.final.recalls()[1] > 0.6  # of 15 images
    assert not run.record.ledger.augmentation.mirror


def test_augmentation_is_used_where_it_helps(tmp_path, quick):
    rng = np.random.default_rng(0)
    labels = np.arange(240) % 12
    shapes = rng.integers(0, 2, (12, 5, 5)) * 200
    images = rng.integers(0, 50, (240, 12, 12))
    for image, label in zip(images, labels, strict=True):
        row, column = rng.integers(0, 8, 2)
        image[row : row + 5, column : column + 5] += shapes[label][:, :: rng.choice([1, -1])]
    data, settings = (images.astype(np.uint8), labels), quick | {"augmentation": None}
    run = wattnas.search(data, out=tmp_path, evaluations=1, **settings)
    assert run.record.ledger.augmentation == Augmentation(shift=1, mirror=True)


def test_a_mixed_folder_trains_and_its_labels_come_back_from_the_file(tmp_path, quick):
    kinds = [("L", "png"), ("RGB", "jpg"), ("RGBA", "png"), ("P", "gif"), ("CMYK", "tif")]
    for label, shade in {"größe ü": 30, "=鳥": 220}.items():
        (folder := tmp_path / "photos" / label).mkdir(parents=True)
        for number in range(20):
            mode, suffix = kinds[number % len(kinds)]
            image = Image.new("RGB", (20 + number, 30), (shade + number, shade, shade))
            image.convert(mode).save(folder / f"{number}.{suffix}")
    settings = quick | {"size": 12, "first_stage_images": 2048}
    run = wattnas.search(tmp_path / "photos", out=tmp_path / "run", evaluations=2, **settings)
    predictions = list(wattnas.predict(run.best().export(tmp_path / "m.onnx"), tmp_path / "photos"))
    assert len(predictions) == 40
    assert all(each.label == each.path.parent.name for each in predictions)


def test_disk_use_stays_flat(tmp_path, quick):
    settings = quick | {"first_stage_images": 1, "strategy": "random", "max_macs": "100k"}
    run = wattnas.search(marks(np.arange(40) % 2), out=tmp_path, evaluations=90, **settings)
    assert len(run.candidates) == 90
    assert len(list((tmp_path / "weights").iterdir())) < 60


@pytest.mark.gpu
def test_a_search_on_a_gpu_measures_there_and_exports_for_anywhere(tmp_path, quick):
    settings = quick | {"device": "cuda", "cost": "energy", "first_stage_images": 4096}
    best = wattnas.search("digits", out=tmp_path, evaluations=6, **settings).best()
    assert best.record.final.energy.runtime.startswith("torch")
    assert best.test_accuracy > 0.95


class Widths(Space):
    """A space with no grammar and no genotype."""

    size = origin = None

    def sample(self, rng):
        text = f"layer:fc act:relu num-units:{rng.randrange(8, 64)} layer:fc"
        return Design.of(Architecture.parse(text, (8, 8, 1), 10))

    def sample_many(self, count, rng):
        return [self.sample(rng) for _ in range(count)]

    def identity(self, design):
        return design.architecture

    def mutate(self, parent, rng):
        return self.sample(rng)


def test_any_space_of_networks_can_be_searched(tmp_path, quick, monkeypatch):
    monkeypatch.setattr("wattnas.orchestration.images.build_space", lambda *_: Widths())
    run = wattnas.search("digits", out=tmp_path, evaluations=14, strategy="pareto", **quick)
    assert {pick.architecture.count("layer:fc") for pick in run} == {2}
    assert run.best().test_accuracy > 0.85
