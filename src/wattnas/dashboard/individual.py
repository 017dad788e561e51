"""All about one candidate."""

from collections.abc import Iterator
from itertools import pairwise

from dash import html
from dash.development.base_component import Component

from wattnas.analysis import metrics as m
from wattnas.analysis import wording
from wattnas.analysis.ancestry import changes, lineage
from wattnas.analysis.experiments import power_legend
from wattnas.analysis.history import RunHistory
from wattnas.analysis.rows import layer_kinds
from wattnas.dashboard.widgets import downloads, figure, opener, table
from wattnas.energy.reading import EnergyReading
from wattnas.figures.anatomy import network_chart
from wattnas.figures.training import confusion_chart, learning_chart
from wattnas.runs.records import Candidate
from wattnas.runs.remarks import legend

_MOST_ANCESTORS = 12


def individual(history: RunHistory, candidate: Candidate) -> list[Component]:
    data = history.run.header.data
    charts = [network_chart(candidate.design, data), learning_chart(history, candidate)]
    if candidate.final and candidate.final.confusion:
        charts.append(confusion_chart(candidate.final, data.classes))
    names = [history.experiment, f"run{history.number}", f"id{candidate.id}"]
    notes = [f"It failed: {candidate.failure}"] if candidate.failure else []
    if candidate.id in history.doubts:
        notes += history.doubt_remarks
    if history.run.is_at_chance(candidate):
        guessing = f"{history.run.estimator.chance:.0%}"
        notes.append(f"It is at chance: not clearly better than guessing, which scores {guessing}.")
    return [
        html.Div([html.P(each, className="message") for each in notes]),
        html.Div(downloads(history, candidate), className="toolbar"),
        *_figures(history, candidate),
        *_partitions(history, candidate),
        *_modules(candidate),
        *(figure(each, names) for each in charts),
        *_ancestry(history, candidate),
        html.H3("Architecture"),
        html.Pre(candidate.design.architecture.replace(" layer:", "\nlayer:")),
        html.Small(" ".join(candidate.design.remarks)),
    ]


def _figures(history: RunHistory, candidate: Candidate) -> Iterator[Component]:
    row = history.candidates.iloc[[candidate.id]]
    source, meter = row["energy_source"].item(), row["meter"].item()
    facts = {"Generation": str(candidate.born)} if candidate.born is not None else {}
    valid, test = history.score_texts(candidate.id)
    scores = {m.ACCURACY: valid, m.TEST_ACCURACY: test}
    for metric in m.recorded(row):
        if not metric.key.startswith(("early_", "cascade_")):
            own = metric.within(row)
            name = "Predicted, first stage" if metric is m.PREDICTED else own.name
            facts[name] = scores.get(metric) or own.text(row[metric.key].item(), source)
    yield html.Dl([html.Div([html.Dt(name), html.Dd(text)]) for name, text in facts.items()])
    energy = f" Energy is {meter}. {power_legend([history])}" * bool(meter)
    yield html.Small(legend(history.run) + energy)


def _partitions(history: RunHistory, candidate: Candidate) -> Iterator[Component]:
    if not (candidate.latest_stage and (parts := candidate.latest_stage.parts)):
        return
    # The share is counted on the validation images, so it has the digits of a validation score.
    share = m.ACCURACY.within(history.candidates)
    rows = [
        [
            name,
            *history.score_texts(candidate.id, name),
            *_reading(part.energy),
            wording.quantity(part.parameters),
            share.text(part.early_share),
        ]
        for name, part in parts.items()
    ]
    scores = [each.label(history.candidates) for each in (m.ACCURACY, m.TEST_ACCURACY)]
    header = ["", *scores, "Energy/image", "Power", "Parameters", "Answered early"]
    yield html.H3("Partitions")
    yield table(header, rows)


def _modules(candidate: Candidate) -> Iterator[Component]:
    if not candidate.modules:
        return
    rows = [
        [
            module.rule,
            ", ".join(layer_kinds(module.layers)) or "no layers",
            *_reading(module.energy),
        ]
        for module in candidate.modules
    ]
    yield html.H3("Modules")
    yield table(["Module", "Layers", "Energy/image", "Power"], rows)


def _reading(energy: EnergyReading | None) -> list[str]:
    if energy is None:
        return [wording.UNKNOWN] * 2
    return [each.text(getattr(energy, each.key), energy.source) for each in (m.JOULES, m.WATTS)]


def _ancestry(history: RunHistory, candidate: Candidate) -> Iterator[Component]:
    line = lineage(history.run.candidates, candidate.id)
    yield html.H3("Ancestry")
    if len(line) == 1:
        yield html.Small("It has no parent on record.")
        return
    steps = [
        html.Li(
            [
                opener(f"id {parent.id}", history, parent.id),
                f" → id {child.id}: {', '.join(child.design.mutations) or 'mutation'}",
                html.Small(_gain(history, parent, child)),
                html.Pre("\n".join(changes(parent.design.architecture, child.design.architecture))),
            ]
        )
        for child, parent in pairwise(line[: _MOST_ANCESTORS + 1])
    ]
    yield html.Ol(steps, className="ancestry")
    if (more := len(line) - 1 - len(steps)) > 0:
        yield html.Small(f"Open the last of these for {wording.counted(more, 'earlier ancestor')}.")


def _gain(history: RunHistory, parent: Candidate, child: Candidate) -> str:
    if not (parent.stages and child.stages):
        return ""
    before, after = (
        history.valid_text(each, each.stages[0].valid_accuracy) for each in (parent, child)
    )
    return f"{before} → {after} after the first stage"
