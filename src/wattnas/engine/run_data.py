"""Loading images so that each is in the split where a run, or the run before it, had it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wattnas.data.format_1 import load_as_format_1
from wattnas.data.images import ImageData
from wattnas.data.load import load_images
from wattnas.data.named import NAMES
from wattnas.data.resize import ResizeRule
from wattnas.data.split_record import SplitRecord
from wattnas.engine.opening import check_same_data
from wattnas.engine.settings import Settings, settings_of
from wattnas.errors import UserError
from wattnas.runs.folder import read_split_record
from wattnas.runs.ledger import IN_MEMORY, DataFacts, SplitFacts
from wattnas.runs.run import Run
from wattnas.training import metrics


def load_for_settings(
    source: Any,
    settings: Settings,
    rule: ResizeRule | None = None,
    earlier: SplitRecord | None = None,
) -> ImageData:
    return load_images(
        source,
        size=rule or settings.size,
        seed=settings.splitting_seed,
        valid_fraction=settings.valid_fraction,
        test_fraction=settings.test_fraction,
        earlier=earlier,
    )


def reload(source: Any, run: Run) -> ImageData:
    """The very splits that `run` had. Raises `UserError` if `source` is not its data any more."""
    then, settings = run.header.data, settings_of(run)
    if then.resize is None:
        raise UserError(f"{run.folder} holds no search of images. Choose a new --out.")
    rule = ResizeRule.from_json(then.resize)
    if then.is_format_1:
        fractions = {"valid": settings.valid_fraction, "test": settings.test_fraction}
        data = load_as_format_1(source, rule, settings.splitting_seed, fractions)
    else:
        data = load_for_settings(source, settings, rule, read_split_record(run.folder))
    check_same_data(run, facts_of(source, data, settings.metric))
    return data


def split_record_of(run: Run, source: Any) -> SplitRecord | None:
    """Which split each image of `run` was in; None if that is no longer known.

    A run of format 1 has no record. One is made if `source`, or the data where that run found it,
    is still exactly what it searched.
    """
    facts = run.header.data
    if not facts.is_format_1:
        return read_split_record(run.folder) if facts.splits else None
    for place in _places_to_look(facts, source):
        with suppress(UserError):
            findings = reload(place, run).findings
            return findings.record if findings else None
    return None


def _places_to_look(facts: DataFacts, source: Any) -> Iterator[Any]:
    if not isinstance(source, Iterator):  # which could not be read again
        yield source
    if facts.source not in (IN_MEMORY, _name_of(source)):
        yield facts.source


def facts_of(source: Any, data: ImageData, metric: metrics.Metric) -> DataFacts:
    findings = data.findings
    assert findings
    valid, test = (findings.labels_and_units(name) for name in ("valid", "test"))
    rows = findings.rows
    images = np.stack([rows.digests, *np.array([rows.labels, findings.splits], np.uint64)])
    splits = SplitFacts(
        len(data.train),
        len(data.valid),
        len(data.test),
        effective_valid=metrics.effective_size(metric, *valid),
        effective_test=metrics.effective_size(metric, *test),
        chance=metrics.chance(metric, data.valid.labels),
        contents=hashlib.sha256(images[:, np.lexsort(images)].tobytes()).hexdigest()[:16],
    )
    return DataFacts(
        _name_of(source),
        data.fingerprint,
        data.classes,
        data.resize.to_json(),
        splits,
        skipped_files=len(data.skipped),
    )


def _name_of(source: Any) -> str:
    """The text by which the images can be loaded again, from any folder."""
    if not isinstance(source, str | os.PathLike):
        return IN_MEMORY
    return str(source if source in NAMES else Path(source).expanduser().absolute())
