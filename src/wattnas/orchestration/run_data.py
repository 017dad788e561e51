"""Loading images so that each stays in the split that this run, or an earlier one, gave it."""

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
from wattnas.data.pixels.resize import ResizeRule
from wattnas.data.readers.collection import Size
from wattnas.data.readers.named import NAMES
from wattnas.data.splitting.split_record import SplitRecord
from wattnas.errors import UserError
from wattnas.orchestration.resume import check_same_data
from wattnas.runs.folder import read_split_record
from wattnas.runs.ledger import IN_MEMORY, DataFacts, SplitFacts
from wattnas.runs.run import RunRecord
from wattnas.settings.model import Settings, settings_of
from wattnas.training import metrics


def load_for_settings(
    source: Any,
    settings: Settings,
    size: Size | None,
    earlier: SplitRecord | None = None,
) -> ImageData:
    return load_images(
        source,
        size=size,
        seed=settings.splitting_seed,
        valid_fraction=settings.valid_fraction,
        test_fraction=settings.test_fraction,
        earlier=earlier,
    )


def reload(source: Any, run: RunRecord) -> ImageData:
    """Return exactly the splits that `run` had. Raise `UserError` if `source` is other data."""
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


def split_record_of(run: RunRecord, source: Any) -> SplitRecord | None:
    """Return the split of each image of `run`, or None if that is no longer known.

    A run of format 1 has no record. One is made if `source`, or the data at the run's own path,
    is still exactly what that run searched.
    """
    facts = run.header.data
    if not facts.is_format_1:
        return read_split_record(run.folder) if facts.splits else None
    places = [] if isinstance(source, Iterator) else [source]  # An iterator cannot be read twice.
    if facts.source not in (IN_MEMORY, _name_of(source)):
        places.append(facts.source)
    for place in places:
        with suppress(UserError):
            findings = reload(place, run).findings
            return findings.record if findings else None
    return None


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
    """Return the text by which the images can be loaded again from any working directory."""
    if not isinstance(source, str | os.PathLike):
        return IN_MEMORY
    return str(source if source in NAMES else Path(source).expanduser().absolute())
