"""Starting work: a look at the data, a search, an experiment, or the training of one network."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wattnas.api import results
from wattnas.api.plugins import load_plugins
from wattnas.api.results import Pick, Run
from wattnas.api.tables import as_table
from wattnas.architecture.backbones import backbone_of, spelled_out
from wattnas.budget.clock import Progress
from wattnas.data.images import ImageData
from wattnas.data.readers.named import fetch_named
from wattnas.errors import UserError
from wattnas.importers import nasbench
from wattnas.runs.folder import is_run, read_run
from wattnas.settings.files import read_config
from wattnas.settings.model import FREE_ON_RESUME, Settings
from wattnas.spaces.table import Table
from wattnas.training.pretrained import fetch_backbone

Location = str | os.PathLike[str]
OnProgress = Callable[[Progress], None]


def search(
    data: Any,
    *,
    out: Location | None = None,
    config: Location | None = None,
    on_progress: OnProgress = lambda progress: None,
    **settings: Any,
) -> Run:
    """Search `data` for the accuracy-energy front. The same call again resumes.

    `data` is a name, a path, `(images, labels)`, a torch Dataset or a table of architectures.
    `settings`, such as `budget="10m"`, override the file `config`; an unknown one is an error.
    `scheduler` is the address of a Dask scheduler, or a `distributed.Client`, which stays open.
    `on_progress` is called about once a second. Raises `UserError`.
    """
    started = time.monotonic()
    chosen = _settings(config, settings)
    if out is None and chosen.save_path:
        out = chosen.save_path / "run_0"
    folder = _run_folder(data, out)
    started += _download(data)
    if table := as_table(data):
        from wattnas.orchestration.tables import search_table

        search_table(table, folder, chosen, started, on_progress)
    else:
        from wattnas.orchestration.images import search_images

        search_images(data, folder, chosen, started, on_progress)
    return results.open(folder)


def experiment(
    data: Any,
    *,
    runs: int | range,
    out: Location | None = None,
    config: Location | None = None,
    on_progress: OnProgress = lambda progress: None,
    **settings: Any,
) -> list[Run]:
    """Repeat a search: run K has the whole budget and the folder `out/run_K`.

    Its seed is the Kth of the setting `seeds`, or else `seed` plus K.
    """
    chosen = _settings(config, settings)
    folder = _run_folder(data, chosen.save_path if out is None else out)
    numbers = range(runs) if isinstance(runs, int) else runs
    if not numbers:
        raise UserError("An experiment needs a run. Give --runs 1 or more.")
    if chosen.seeds and max(numbers) >= len(chosen.seeds):
        raise UserError(f"There is no seed for run {max(numbers)}. Add one to the config's list.")
    if is_run(folder):
        raise UserError(f"{folder} holds a single run, not an experiment. Choose a new --out.")
    data = as_table(data) or data
    return [
        search(
            data,
            out=folder / f"run_{number}",
            config=config,
            on_progress=on_progress,
            **settings | {"seed": chosen.seeds[number] if chosen.seeds else chosen.seed + number},
        )
        for number in numbers
    ]


def train(
    data: Any,
    architecture: str | int,
    *,
    out: Location,
    config: Location | None = None,
    on_progress: OnProgress = lambda progress: None,
    **settings: Any,
) -> Pick:
    """Train out one network: a phenotype, a backbone, or the id of a candidate of the run `out`.

    The budget is that network's own, summed over every `train` on it. A run's other settings hold.
    """
    started, folder = time.monotonic(), _run_folder(data, out)
    stored: dict[str, Any] = {}
    if is_run(folder) or isinstance(architecture, int):
        stored = read_run(folder)[0].settings
        # A run never names code to load; and its grammar is inside it, wherever that came from.
        stored = {key: value for key, value in stored.items() if key not in FREE_ON_RESUME}
    if isinstance(architecture, str):
        architecture = spelled_out(architecture)
    chosen = _settings(config, settings, stored)
    if chosen.evaluations:
        raise UserError("Training one network takes a budget, not a number of evaluations.")

    from wattnas.orchestration.images import train_network

    started += _download(data, backbone_of(str(architecture)))
    number = train_network(data, folder, chosen, architecture, started, on_progress)
    return results.open(folder)[number]


def load_data(data: Any, *, config: Location | None = None, **settings: Any) -> ImageData:
    """The images as a new search with these settings would read and split them.

    The result's `report(files=True)` and `summary()` are what `wattnas data` prints.
    """
    from wattnas.orchestration.run_data import load_for_settings
    from wattnas.orchestration.scope import working_size

    chosen = _settings(config, settings)
    return load_for_settings(data, chosen, working_size(chosen))


def _download(data: Any, backbone: str | None = None) -> float:
    """Fetch named data and weights, and return the seconds that took, which no budget pays for."""
    started = time.monotonic()
    if backbone:
        fetch_backbone(backbone)
    if isinstance(data, str):
        fetch_named(data)
        if data == nasbench.NAME and not Path(data).exists():
            nasbench.fetch_nasbench101()
    return time.monotonic() - started


def _run_folder(data: Any, out: Location | None) -> Path:
    """`out`, or else `runs/` and the name of the data."""
    if out is not None:
        return Path(out).expanduser()
    data = data.path if isinstance(data, Table) else data
    name = Path(data).resolve().stem if isinstance(data, str | os.PathLike) else "images"
    return Path("runs", name)


def _settings(
    config: Location | None, given: dict[str, Any], stored: dict[str, Any] | None = None
) -> Settings:
    from_file = read_config(Path(config).expanduser()) if config else {}
    settings = Settings.merged(stored or {}, from_file, given)
    load_plugins(settings.plugins)
    if "seed" in settings.model_fields_set or not settings.seeds:
        return settings.model_copy(update={"seeds": ()})
    return settings.model_copy(update={"seed": settings.seeds[0]})
