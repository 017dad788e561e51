"""The report as one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from wattnas.analysis import wording
from wattnas.analysis.chart import CONFIG
from wattnas.analysis.experiments import Experiment
from wattnas.analysis.metrics import METRICS
from wattnas.analysis.report.comparison import HYPERVOLUME
from wattnas.analysis.report.figures import experiment_charts, overview_charts, sample_chart
from wattnas.analysis.strict_json import strict_json


def report_page(experiments: Sequence[Experiment], findings: Mapping[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Jinja's `tojson` makes the text safe within a script, whichever function wrote it.
    environment.policies["json.dumps_function"] = lambda value, **_: strict_json(value)
    environment.globals.update(
        wording=wording,
        metrics=METRICS | {HYPERVOLUME.key: HYPERVOLUME},
        sample_chart=sample_chart,
    )
    return environment.get_template("report.html").render(
        **findings,
        overview=overview_charts(experiments),
        charts={each.title: experiment_charts(each) for each in experiments},
        config=CONFIG,
        plotly=get_plotlyjs(),
    )
