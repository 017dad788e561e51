import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattnas.data.load import load_images
from wattnas.errors import UserError
from wattnas.settings.files import read_assignment, read_config
from wattnas.settings.model import Settings


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("budget", "10m", 600),
        ("budget", "1h 30 min", 5400),
        ("budget", "90", 90),
        ("budget", " 10\xa0Min", 600),
        ("budget", "1,5m", 90),
        ("max_joules", "0,002", 0.002),
        ("max_macs", "1,500,000", 1.5e6),
        ("max_parameters", "250 000", 250e3),
        ("max_latency", "5ms", 0.005),
        ("max_latency", "40µs", 40e-6),
        ("max_joules", "200uJ", 2e-4),
        ("max_joules", "1e-3", 1e-3),
        ("max-macs", "2.5M", 2.5e6),
    ],
)
def test_quantities_are_read_as_people_type_them(key, text, value):
    assert getattr(Settings.merged({key: text}), key.replace("-", "_")) == pytest.approx(value)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"budget": "ten minutes"}, "budget is 'ten minutes': write it like"),
        ({"budget": "1h30"}, "write it like"),
        ({"budget": "1,500s"}, "decimals or thousands"),
        ({"budget": True}, "write it like"),
        ({"size": 0}, "setting size is 0: it should be greater than 0"),
        ({"budget": "-5m"}, "write it like"),
        ({"budget": "0s"}, "greater than 0"),
        ({"budget": "1m", "evaluations": 5}, "not both"),
        ({"finalist": 3}, "Did you mean finalists"),
        ({"power.core_wats": 3}, "Did you mean power.core_watts"),
        ({"cost": "watts"}, "'energy', 'time'"),
        ({"structure": {"modules": [{"rule": "a"}]}}, "structure.modules.0.fewest is missing"),
    ],
)
def test_a_wrong_setting_is_named(given, message):
    with pytest.raises(UserError, match=message):
        Settings.merged(given)


def test_options_override_a_commented_config_key_by_key(tmp_path):
    path = tmp_path / "config.json"
    path.write_text(
        '\ufeff{budget: "1h", // x\n grammar: "my.grammar",power: {core_watts: 2, gpu_watts: 9},}'
    )
    options = dict(map(read_assignment, ["power.core_watts=3", "evaluations=7", "cost=macs"]))
    settings = Settings.merged(read_config(path), options)
    assert (settings.budget, settings.evaluations, settings.cost) == (None, 7, "macs")
    assert (settings.power.core_watts, settings.power.gpu_watts) == (3, 9)
    assert settings.grammar == tmp_path / "my.grammar"


def test_keywords_lists_and_nulls_are_read_as_they_are_meant():
    typed = ["Strategy= Pareto", "cost=MACs", "target=2024", "plugins=mine.py", "finalists=null"]
    meant = Settings(strategy="pareto", cost="macs", target="2024", plugins=("mine.py",))
    assert Settings.merged(dict(map(read_assignment, typed))) == meant
    assert Settings.merged({"plugins": [Path("mine.py")]}).plugins == ("mine.py",)


def test_merging_leaves_its_layers_as_they_were():
    stored = {"mutations": {}}
    assert Settings.merged(stored, {"mutations.add_layer": 1}).mutations == {"add_layer": 1}
    assert stored == {"mutations": {}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{\n\u201cbudget\u201d: 1}", 'config.json:2: Unexpected .*straight "quotes"'),
        ("{# why\n}", "config.json:1: .*// comments"),
        ('{"Plugins": ["this"]}', "a config never runs code"),
    ],
)
def test_a_faulty_config_is_named(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        read_config(tmp_path / "config.json")


OTHER_KEYS = """power.core_watts augmentation.shift structure.modules mutations.x size.0 .
    EVOLUTIONARY NETWORK TRAINING MUTATIONS datagen lambda network_structure"""
KEYS = st.sampled_from([*Settings.model_fields, *OTHER_KEYS.split()])
QUANTITIES = st.text("0123456789.,e-+ mhsjkx\xb5\xb2\u0663", max_size=7)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | QUANTITIES | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


def assert_is_stored_unchanged(settings):
    stored = json.loads(json.dumps(settings.model_dump(mode="json"), allow_nan=False))
    assert Settings.merged(stored).model_dump(mode="json") == stored


@given(
    st.dictionaries(KEYS, VALUES, max_size=2), st.integers(0, 60), st.text('{}[]",:/\\', max_size=1)
)
def test_any_config_is_refused_or_can_be_stored(tmp_path_factory, config, at, damage):
    path, text = tmp_path_factory.getbasetemp() / "any.json", json.dumps(config)
    path.write_text(text[:at] + damage + text[at:])
    try:
        settings = Settings.merged(read_config(path))
    except UserError:
        return
    assert_is_stored_unchanged(settings)


@given(KEYS, QUANTITIES | VALUES.map(json.dumps))
def test_any_assignment_is_refused_or_can_be_stored(key, value):
    try:
        settings = Settings.merged(dict([read_assignment(f"{key}={value}")]))
    except UserError:
        return
    assert_is_stored_unchanged(settings)


@given(st.integers(0, 99), st.integers(1, 599), st.sampled_from(".,"), st.sampled_from(["", " "]))
def test_a_time_is_the_sum_of_its_terms(hours, tenths, point, gap):
    text = f"{hours}{gap}h{gap}{tenths // 10}{point}{tenths % 10}{gap}min"
    assert Settings.merged({"budget": text}).budget == pytest.approx(3600 * hours + 6 * tenths)


def test_a_size_can_be_a_height_and_a_width():
    assert Settings.merged({"size": "12"}).size == 12
    size = Settings.merged({"size": "12X 6"}).size
    assert Settings.merged({"size": "12\xd76 px"}).size == size
    assert load_images("digits", size=size).train.images.shape[1:] == (12, 6, 1)
    with pytest.raises(UserError, match="as in 48x64"):
        Settings.merged({"size": "big"})


@pytest.mark.parametrize("text", ["1500,000", "50,00", "10\u2076"])
def test_a_count_that_could_be_misread_is_refused(text):
    with pytest.raises(UserError, match="write it like"):
        Settings.merged({"max_macs": text})


@pytest.mark.parametrize("text", ["# mine\ncost: macs\n", "---\nseed: 1", "[search]\nseed = 1\n"])
def test_a_config_in_another_language_is_named_as_such(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UserError, match="looks like YAML, TOML or INI"):
        read_config(tmp_path / "config.yaml")
