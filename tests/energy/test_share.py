import wattnas
from wattnas.energy.meter import Meter
from wattnas.workers.measuring import RemoteCostModel


def test_a_sensor_gets_at_most_8_percent_of_the_budget(tmp_path, monkeypatch, quick):
    """Left alone it would take 24 s. That a meter keeps to its cap is in test_protocol.py."""
    caps = []

    def measure(model, files, seconds):
        caps.append(seconds)
        return model.estimate(files)

    monkeypatch.setattr(Meter, "source", "rapl")
    monkeypatch.setattr(RemoteCostModel, "measure", measure)
    wattnas.train("digits", "layer:fc", out=tmp_path, budget="3s", **quick | {"cost": "energy"})
    assert 0 < sum(caps) <= 0.08 * 3
