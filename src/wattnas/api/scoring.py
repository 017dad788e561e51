"""Ranking a table of networks without training any."""

from os import PathLike
from typing import Any

import pandas as pd

from wattnas.api.tables import open_table
from wattnas.architecture.network import Architecture
from wattnas.data.images import ImageData
from wattnas.data.load import load_images
from wattnas.errors import UserError, suggest
from wattnas.spaces.table import ARCHITECTURE, Table
from wattnas.training.scores import SCORES, Scorer

COLUMNS = (*SCORES, "macs", "parameters")
"""What `score` adds. The two counts are the baseline that a score has to beat."""


def score(
    data: Any,
    table: str | PathLike[str],
    *,
    by: str = "synflow",
    size: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """`table`, a file of phenotypes or a run, with the `COLUMNS` of each network on `data`.

    Rows keep their line numbers as the index, and are sorted with the highest `by` first.
    `data` and `size` are as in `search`. Raises `UserError`.
    """
    if by not in COLUMNS:
        raise UserError(f"There is no score named {by}. {suggest(by, COLUMNS)}")
    opened = open_table(table)
    _require_phenotypes(opened)
    images = load_images(data, size=size, seed=seed)
    scorer = Scorer.on(images.train, seed)
    rows = [
        {**scorer(each), "macs": each.macs, "parameters": each.parameters}
        for each in _architectures(opened, images)
    ]
    scored = opened.frame.assign(**{name: [row[name] for row in rows] for name in COLUMNS})
    return scored.sort_values(by, ascending=False, kind="stable")


def _require_phenotypes(table: Table) -> None:
    for line, text in table.frame[ARCHITECTURE].items():
        if not str(text).lstrip().startswith("layer:"):
            raise UserError(
                f"{table.path}:{line}: only a phenotype (layer:conv ...) says enough to build a "
                "network and score it. To rank graphs or NAS-Bench cells, use wattnas predictor."
            )


def _architectures(table: Table, data: ImageData) -> list[Architecture]:
    built = []
    for line, text in table.frame[ARCHITECTURE].items():
        try:
            built.append(Architecture.parse(text, data.resize.shape, len(data.classes)))
        except UserError as error:
            raise UserError(f"{table.path}:{line}: {error}") from None
    return built
