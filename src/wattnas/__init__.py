"""From labelled images and a time budget to the accuracy-energy front and deployable models.

run = wattnas.search("photos/", budget="10m", out="runs/photos")
run.cheapest(min_accuracy=0.90).export("photos.onnx")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wattnas.api.importing import import_results as import_results
    from wattnas.api.measuring import measure as measure
    from wattnas.api.power import power as power
    from wattnas.api.reporting import report as report
    from wattnas.api.results import Pick as Pick
    from wattnas.api.results import Run as Run
    from wattnas.api.results import open as open
    from wattnas.api.scoring import score as score
    from wattnas.api.searching import experiment as experiment
    from wattnas.api.searching import load_data as load_data
    from wattnas.api.searching import search as search
    from wattnas.api.searching import train as train
    from wattnas.api.tables import open_table as open_table
    from wattnas.api.viewing import view as view
    from wattnas.errors import UserError as UserError
    from wattnas.inference.predict import predict as predict

_HOMES = {
    "Pick": "api.results",
    "Run": "api.results",
    "UserError": "errors",
    "experiment": "api.searching",
    "import_results": "api.importing",
    "load_data": "api.searching",
    "measure": "api.measuring",
    "open": "api.results",
    "open_table": "api.tables",
    "power": "api.power",
    "predict": "inference.predict",
    "report": "api.reporting",
    "score": "api.scoring",
    "search": "api.searching",
    "train": "api.searching",
    "view": "api.viewing",
}


def __getattr__(name: str) -> Any:
    """Import each name when it is first used, so that `import wattnas` is instant."""
    if name not in _HOMES:
        raise AttributeError(f"module 'wattnas' has no attribute {name!r}")
    return getattr(import_module(f"wattnas.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
