"""The first view: what the search has found."""

from dash import html
from dash.development.base_component import Component

from wattnas.analysis import metrics as m
from wattnas.analysis import wording
from wattnas.analysis.experiments import Selection, front_remarks, legends
from wattnas.analysis.history import RunHistory
from wattnas.dashboard.view import View
from wattnas.dashboard.widgets import card, downloads, figure, opener
from wattnas.energy.reading import ESTIMATE
from wattnas.figures.front import front_charts
from wattnas.runs.records import Candidate

_COSTS = {
    "Energy/image": m.JOULES,
    "Time/image": m.SECONDS,
    "MACs": m.MACS,
    "Parameters": m.PARAMETERS,
}
_MOST_MODELS = 30


def front_tab(view: View) -> list[Component]:
    several = len(view.selections) > 1
    charts = [figure(each, view.titles) for each in front_charts(view.selections)]
    return [
        html.Div([_headlines(each, named=several) for each in view.selections]),
        html.Div([card(each) for each in charts], className="stack tall"),
        html.Div([_models(each) for each in view.selections if each.runs], className="stack"),
    ]


def _headlines(selection: Selection, *, named: bool) -> Component:
    runs, rows = selection.runs, selection.all_candidates
    leaders = rows[rows["on_front"]].nlargest(1, m.ACCURACY.key).to_dict("records")
    best = leaders[0] if leaders else {}
    valid, tested = wording.UNKNOWN, "not tested"
    if best:
        history = next(each for each in runs if each.number == best["run"])
        valid, test = history.score_texts(best["id"])
        tested = tested if test == wording.UNKNOWN else f"{test} on test data"
    elif rows["finalist_at_chance"].any():
        tested = "no model beats guessing"
    failed = sum(each.progress.failed for each in runs)
    spent = [each.run.spent for each in runs]
    source = ESTIMATE if any(each.source == ESTIMATE for each in spent) else None
    seconds = sum(each.seconds for each in spent)
    tiles = [
        (f"Best validation {m.score_name(rows)}" + f" of {selection.title}" * named, valid, tested),
        (
            "Its energy per image",
            wording.energy(best.get("joules_per_image"), best.get("energy_source")),
            best.get("meter") or ("no reading" if best else "no model"),
        ),
        (
            "Candidates",
            f"{len(rows):,}",
            f"{failed:,} failed, in {wording.counted(len(runs), 'run')}",
        ),
        (
            "The search spent",
            wording.energy(sum(each.joules for each in spent) or None, source),
            f"in {wording.duration(seconds)}" if seconds else "not on record",
        ),
    ]
    return html.Div(
        [
            card(html.Small(name), html.Strong(value), html.Small(more))
            for name, value, more in tiles
        ],
        className="headlines",
    )


def _models(selection: Selection) -> Component:
    models = [(each, model) for each in selection.runs for model in _offered(each)]
    note = "Each run's front, cheapest first, and then its other finalists."
    if len(models) > _MOST_MODELS:
        note += (
            f" These are the first {_MOST_MODELS} of {len(models):,}: choose fewer runs, or open "
            "a model from the chart or the table."
        )
    scores = [each.label(selection.all_candidates) for each in (m.ACCURACY, m.TEST_ACCURACY)]
    head = html.Thead(html.Tr([html.Th(name) for name in ("Model", *scores, *_COSTS, "")]))
    body = html.Tbody([_row(*each) for each in models[:_MOST_MODELS]])
    return card(
        html.H3(f"Models of {selection.title}"),
        html.Div(html.Table([head, body], className="models"), className="scroll"),
        html.Small(f"{note} {legends(selection.runs)}"),
        *(html.P(each, className="message") for each in front_remarks(selection.runs)),
    )


def _offered(history: RunHistory) -> list[Candidate]:
    run = history.run
    return list({each.id: each for each in (*run.front, *run.finalists)}.values())


def _row(history: RunHistory, candidate: Candidate) -> Component:
    summary = candidate.summary()
    costs = [each.text(summary[each.key], summary["energy_source"]) for each in _COSTS.values()]
    texts = [*history.score_texts(candidate.id), *costs]
    name = [opener(f"Run {history.number}, id {candidate.id}", history, candidate.id)]
    if history.run.is_at_chance(candidate):
        name.append(html.Small(" at chance"))
    return html.Tr([html.Td(name), *map(html.Td, texts), html.Td(downloads(history, candidate))])
