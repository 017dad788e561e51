"""The report as one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from wattnas.analysis import wording
from wattnas.analysis.differences import side_by_side
from wattnas.analysis.experiments import Experiment, legends, power_legend
from wattnas.analysis.metrics import score_name
from wattnas.analysis.rows import stacked
from wattnas.analysis.strict_json import strict_json
from wattnas.figures.chart import CONFIG, TOUCH_SCRIPT
from wattnas.reports.comparison import mean_metrics
from wattnas.reports.figures import experiment_charts, overview_charts, sample_chart
from wattnas.runs.remarks import DOUBT_MARK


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
    runs = [run for each in experiments for run in each.runs]
    rows = stacked(each.candidates.head(1) for each in runs)
    environment.globals.update(
        wording=wording,
        metrics=mean_metrics(experiments),
        sample_chart=sample_chart,
    )
    return environment.get_template("report.html").render(
        **findings,
        histories={(each.experiment, each.number): each for each in runs},
        score_name=score_name(rows),
        score_names={
            each.title: score_name(rows[rows["experiment"] == each.title]) for each in experiments
        },
        legend=legends(runs),
        power_legend=power_legend(runs),
        settings={
            each.title: side_by_side([{run.number: run.settings for run in each.runs}])
            for each in experiments
        },
        doubt_mark=DOUBT_MARK,
        overview=overview_charts(experiments),
        charts={each.title: experiment_charts(each) for each in experiments},
        config=CONFIG,
        touch_script=TOUCH_SCRIPT,
        plotly=get_plotlyjs(),
    )
