"""The statistical report on one or several experiments."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast, get_args

from wattnas.analysis.experiments import Experiment
from wattnas.analysis.library import Library
from wattnas.analysis.strict_json import strict_json
from wattnas.data.cache import write_output
from wattnas.errors import UserError, suggest
from wattnas.reports.comparison import Samples
from wattnas.reports.findings import findings
from wattnas.reports.page import report_page

Location = str | os.PathLike[str]


def report(
    *folders: Location,
    out: Location | None = None,
    baseline: str | None = None,
    samples: str = "runs",
) -> dict[str, Any]:
    """The findings on the experiments in `folders`; with `out`, also written as one HTML file.

    `baseline` is an experiment's title, by default the first. `samples="generations"` tests each
    step of the mean curves as an observation instead of each run, which overstates significance.
    """
    if samples not in (kinds := get_args(Samples)):
        raise UserError(f"Cannot take {samples} as samples. {suggest(samples, kinds)}")
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{path} is not the name of a web page. End it with .html.")

    experiments = _experiments([Path(folder).expanduser() for folder in folders])
    titles = [each.title for each in experiments]
    if baseline is not None and baseline not in titles:
        raise UserError(f"There is no experiment named {baseline}. {suggest(baseline, titles)}")
    found = findings(experiments, baseline or titles[0], cast(Samples, samples))
    if path:
        page = report_page(experiments, found)
        with write_output(path) as stream:
            stream.write(page.encode())
    plain: dict[str, Any] = json.loads(strict_json(found))
    return plain


def _experiments(folders: Sequence[Path]) -> list[Experiment]:
    """Return each experiment once, in order. Equal titles get the name of the folder above."""
    if not folders:
        raise UserError("Give the folder of at least one run or experiment.")
    found: dict[frozenset[Path], tuple[Library, str]] = {}
    for folder in folders:
        library = Library(folder)
        if not library.titles:
            raise UserError(f"{folder} holds no run. Give a search's --out, or a folder above it.")
        for title in library.titles:
            found.setdefault(library.run_folders(title), (library, title))
    uses = Counter(title for _, title in found.values())
    experiments: dict[str, Experiment] = {}
    for library, title in found.values():
        name = f"{library.home(title).parent.name}/{title}" if uses[title] > 1 else title
        while name in experiments:
            name += "'"
        experiments[name] = library.experiment(title).named(name)
    return list(experiments.values())
