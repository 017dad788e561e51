"""Ranking a table of networks without training any."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import pandas as pd

from wattnas.api.tables import open_table
from wattnas.architecture.network import Architecture
from wattnas.architecture.phenotype import Phenotype, is_phenotype
from wattnas.data.images import ImageData
from wattnas.data.limits import memory_bytes
from wattnas.data.load import load_images
from wattnas.errors import UserError, suggest
from wattnas.spaces.table import ARCHITECTURE, Table
from wattnas.training.scores import SCORES, Scorer, bytes_needed

COLUMNS = (*SCORES, "macs", "parameters")
"""What `score` adds. The two counts are the baseline that a score has to beat."""


def score(
    data: Any,
    table: str | PathLike[str],
    *,
    by: str = "synflow",
    size: int | None = None,
    seed: int = 0,
    on_progress: Callable[[int, int], object] = lambda done, total: None,
) -> pd.DataFrame:
    """`table`, a file of phenotypes or a run, with the `COLUMNS` of each network on `data`.

    Rows keep their line numbers as the index, and are sorted with the highest `by` first.
    `data` and `size` are as in `search`. `on_progress` gets how many of how many distinct
    networks are done. Raises `UserError`, before any is scored.
    """
    if by not in COLUMNS:
        raise UserError(f"There is no score named {by}. {suggest(by, COLUMNS)}")
    opened = open_table(table)
    _require_phenotypes(opened)
    images = load_images(data, size=size, seed=seed)
    names, networks = _networks(opened, images)
    scorer, scores = Scorer.on(images.train, seed), {}
    for name, each in networks.items():
        scores[name] = {**scorer(each), "macs": each.macs, "parameters": each.parameters}
        on_progress(len(scores), len(networks))
    scored = opened.frame.assign(**{key: [scores[name][key] for name in names] for key in COLUMNS})
    return scored.sort_values(by, ascending=False, kind="stable")


def _require_phenotypes(table: Table) -> None:
    for line, text in table.frame[ARCHITECTURE].items():
        if not is_phenotype(str(text)):
            raise UserError(
                f"{table.path}:{line}: only a phenotype (layer:conv ...) says enough to build a "
                "network and score it. To rank graphs or NAS-Bench cells, use wattnas predictor."
            )


def _networks(table: Table, data: ImageData) -> tuple[list[str], dict[str, Architecture]]:
    """Each row's name for its network, and the distinct networks by name."""
    limit_bytes = memory_bytes() // 2
    texts, names = table.frame[ARCHITECTURE], {}
    networks: dict[str, Architecture] = {}
    for line, text in texts.drop_duplicates().items():
        try:
            network = Architecture.parse(text, data.resize.shape, len(data.classes))
        except UserError as error:
            raise UserError(f"{table.path}:{line}: {error}") from None
        if (needed := bytes_needed(network)) > limit_bytes:
            raise UserError(
                f"{table.path}:{line}: scoring this network needs about {needed / 1e9:,.1f} GB, "
                "which is over half of the memory. Leave it out, or give a smaller --size."
            )
        names[text] = str(Phenotype(network.layers, {}))
        networks.setdefault(names[text], network)
    return [names[text] for text in texts], networks
