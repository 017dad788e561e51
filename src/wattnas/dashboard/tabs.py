"""The main part of the page."""

from collections.abc import Callable

from dash import html
from dash.development.base_component import Component

from wattnas.analysis.experiments import Experiment, messages
from wattnas.analysis.wording import settings_lines
from wattnas.dashboard.charts_tab import charts_tab
from wattnas.dashboard.front_tab import front_tab
from wattnas.dashboard.table_tab import table_tab
from wattnas.dashboard.view import View
from wattnas.dashboard.widgets import card, figure, table
from wattnas.figures.composition import composition_chart
from wattnas.figures.search import prediction_charts, yield_chart


def _search_tab(view: View) -> list[Component]:
    parts: list[Component] = []
    for each in view.selections:
        charts = [composition_chart(each), yield_chart(each), *prediction_charts(each)]
        cards = [card(figure(chart, revision=f"{each.title}{each.span}")) for chart in charts]
        parts += [html.H2(each.title), html.Div(cards, className="grid")]
    return parts


def _settings_tab(view: View) -> list[Component]:
    columns = {"--columns": len(view.experiments)}
    return [html.Div([*map(_settings, view.experiments)], className="grid", style=columns)]


def _settings(experiment: Experiment) -> Component:
    parts: list[Component] = [html.H2(experiment.title)]
    for first in experiment.runs[:1]:
        header = first.run.header
        facts = {"data": header.data.source, "classes": len(header.data.classes) or None}
        parts += [
            html.Small(f"As recorded by run {first.number}."),
            table(["Setting", "Value"], settings_lines(facts | header.settings)),
            table(["Environment", ""], settings_lines(header.environment)),
            *([html.H3("Grammar"), html.Pre(header.grammar)] if header.grammar else []),
        ]
    return card(*parts)


TABS: dict[str, Callable[[View], list[Component]]] = {
    "front": front_tab,
    "charts": charts_tab,
    "search": _search_tab,
    "table": table_tab,
    "settings": _settings_tab,
}


def tab_of(view: View) -> str:
    return view.choice("tab", list(TABS), "front")


def main_part(view: View) -> list[Component]:
    if not view.titles:
        waiting = "There is no run in this folder yet. The page will show one as soon as it starts."
        return [html.P(waiting, className="message")]
    notes = [html.P(each, className="message") for each in messages(view.experiments)]
    tab = tab_of(view)
    return [html.Div(notes), html.Div(TABS[tab](view), id=f"tab-{tab}", className="stack")]
