from contextlib import suppress

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattnas.data.augmentation import Augmentation
from wattnas.errors import UserError
from wattnas.settings.denser_config import denser_settings, is_denser_config
from wattnas.settings.model import Settings
from wattnas.spaces.genotype import ModulePlan, Structure


def settings(**sections):
    return Settings.merged(denser_settings(sections, "config.json"))


def network(**changes):
    structure = {"network_structure": [["body", 2, 3]], "network_structure_init": {"body": [2]}}
    return {"NETWORK": structure | changes}


def datagen(options):
    return {"TRAINING": {"datagen": f"ImageDataGenerator({options})"}}


def test_the_original_example_becomes_settings_without_a_warning(reference_data, caplog):
    config = json5.loads((reference_data / "fast-denser" / "config.json").read_text())
    assert is_denser_config(config)
    read = settings(**config)
    assert (read.strategy, read.metric, read.finalists) == ("denser", "accuracy", 3)
    assert (read.generations, read.offspring, read.max_epochs) == (150, 4, 10_000)
    assert (read.train_time, str(read.save_path)) == (600, "experiments")
    assert read.seeds == tuple(range(100, 1500, 100))
    assert read.mutations == config["EVOLUTIONARY"]["MUTATIONS"]
    assert read.augmentation == Augmentation(4, mirror=True)
    modules = ModulePlan("features", 1, 30, (2, 3, 4)), ModulePlan("classification", 1, 10, (1,))
    assert read.structure == Structure(modules)
    assert not caplog.records


def test_no_setting_is_mistaken_for_a_section():
    assert not is_denser_config(Settings().model_dump())


def test_missing_keys_keep_our_defaults_and_letter_case_is_free():
    assert is_denser_config({"Evolutionary": {}})
    read = settings(evolutionary={"Lambda": 6, "mutations": {"add_layer": 0}})
    assert (read.offspring, read.mutations) == (6, {"add_layer": 0})
    assert (read.structure, read.augmentation, read.train_time) == (None, None, None)


def test_limits_widen_to_hold_the_initial_counts():
    sections = network(network_structure_init={"body": [1, 5]}, levels_back={"body": 4})
    read = settings(EVOLUTIONARY={"MUTATIONS": {"reuse_layer": 0}}, **sections)
    assert read.structure == Structure((ModulePlan("body", 1, 5, (1, 5), 4),), reuse=0)


@pytest.mark.parametrize(
    ("sections", "shift", "mirror"),
    [
        ({"TRAINING": {"datagen": "None"}}, 0, False),
        ({"TRAINING": {"datagen": " keras.ImageDataGenerator(horizontal_flip=True)"}}, 0, True),
        (datagen("rescale=1./255, rotation_range=0, vertical_flip=False"), 0, False),
        (datagen("width_shift_range=2, height_shift_range=2"), 2, False),
        (datagen("width_shift_range=0.125, height_shift_range=4"), 4, False),
        (datagen("preprocessing_function=augmentation, horizontal_flip=False"), 4, True),
    ],
)
def test_the_usual_generators_are_understood(sections, shift, mirror):
    assert settings(**sections).augmentation == Augmentation(shift, mirror)


def test_nothing_is_executed(tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')"
    settings(**datagen(f"rescale={code}"))
    for key in ("datagen", "datagen_test", "fitness_metric"):
        with pytest.raises(UserError, match=key):
            settings(TRAINING={key: code})
    assert not any(tmp_path.iterdir())


NUMBERS = st.sampled_from([0, 1, 2, 3, -1, 0.5, 999, 10**30, "2", None, []])
ARGUMENTS = st.sampled_from(["width_shift_range=", "horizontal_flip=", "rescale=", "**", ""])


@given(
    NUMBERS, NUMBERS, st.lists(NUMBERS, max_size=2), ARGUMENTS, st.text("01.e-()'\\,\0", max_size=4)
)
def test_any_config_is_refused_or_holds_its_initial_counts(fewest, most, counts, key, value):
    plan = {
        "network_structure": [["body", fewest, most]],
        "network_structure_init": {"body": counts},
    }
    with suppress(UserError):
        settings(**datagen(key + value))
    with suppress(UserError):
        [module] = settings(NETWORK=plan).structure.modules
        assert module.initial == tuple(map(int, counts))


def test_what_is_ignored_is_named(caplog):
    settings(EVOLUTIONARY={"random_seeds": [1], "numpy_seeds": [2], "author": "me"})
    assert "EVOLUTIONARY.author" in caplog.text
    assert "numpy_seeds is ignored" in caplog.text


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (datagen("rotation_range=20"), "TRAINING.datagen: rotation_range=20 is not supported"),
        (datagen("preprocessing_function=cutout"), "cutout is not supported"),
        (datagen("width_shift_range=4"), "height_shift_range equal"),
        (datagen("rescale=("), "never run as Python"),
        ({"TRAINING": {"datagen_test": "ImageDataGenerator(horizontal_flip=1)"}}, "never varied"),
        ({"TRAINING": {"fitness_metric": "mse"}}, "would select the worst"),
        ({"TRAINING": 3}, "TRAINING is a section"),
        ({"TRAINING": {}, "training": {}}, "TRAINING is given twice"),
        ({"TRAINING": {}, "NETWROK": {}}, "Did you mean NETWORK?"),
        ({"EVOLUTIONARY": {"lamda": 4}}, "EVOLUTIONARY.lamda .* Did you mean lambda?"),
        ({"EVOLUTIONARY": {"MUTATIONS": {"add_layer": 25}}}, "MUTATIONS.add_layer is 25"),
        ({"NETWORK": {"output": "softmax"}}, "NETWORK.network_structure is missing"),
        (network(network_structure=[["body", 1]]), r"network_structure\[0\]\[2\] is missing"),
        (network(network_structure=[["body", 3, 1]]), "smaller number first"),
        (network(network_structure=[["body", 1, 10**6]]), "most should be .* to 1000"),
        (network(network_structure_init={}), "lacks body"),
        (network(levels_back={"boddy": 2}), "Did you mean body?"),
        ({"network": {"architecture": {"modules": []}}}, "ENERGIZE"),
    ],
)
def test_a_mistake_names_the_file_and_the_key_in_one_line(sections, message):
    with pytest.raises(UserError, match=f"^config.json.*{message}") as error:
        settings(**sections)
    assert "\n" not in str(error.value)
