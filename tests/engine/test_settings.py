import pytest

from wattnas.data.load import load_images
from wattnas.engine.settings import Settings, read_assignment, read_config
from wattnas.errors import UserError


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("budget", "10m", 600),
        ("budget", "1h 30 min", 5400),
        ("budget", "90", 90),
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
        ({"budget": "1,5h"}, "write it like"),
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


def test_a_size_can_be_a_height_and_a_width():
    assert Settings.merged({"size": "12"}).size == 12
    size = Settings.merged({"size": "12X 6"}).size
    assert load_images("digits", size=size).train.images.shape[1:] == (12, 6, 1)
    with pytest.raises(UserError, match="as in 48x64"):
        Settings.merged({"size": "big"})
