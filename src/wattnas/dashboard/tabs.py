"""The main part of the page."""

from collections.abc import Callable

from dash import html
from dash.development.base_component import Component

from wattnas.analysis.experiments import messages
from wattnas.dashboard.charts_tab import charts_tab
from wattnas.dashboard.front_tab import front_tab
from wattnas.dashboard.settings_tab import settings_tab
from wattnas.dashboard.table_tab import table_tab
from wattnas.dashboard.view import View
from wattnas.dashboard.widgets import card, figure
from wattnas.figures.composition import composition_chart
from wattnas.figures.search import prediction_charts, yield_chart


def _search_tab(view: View) -> list[Component]:
    parts: list[Component] = []
    for each in view.selections:
        charts = [composition_chart(each), yield_chart(each), *prediction_charts(each)]
        cards = [card(figure(chart, [each.title], revision=str(each.span))) for chart in charts]
        parts += [html.H2(each.title), html.Div(cards, className="grid")]
    return parts


TABS: dict[str, Callable[[View], list[Component]]] = {
    "front": front_tab,
    "charts": charts_tab,
    "search": _search_tab,
    "table": table_tab,
    "settings": settings_tab,
}


def tab_of(view: View) -> str:
    return view.choice("tab", list(TABS), "front")


def main_part(view: View) -> list[Component]:
    parts: list[Component] = [html.Div(notices(view), id="notices")]
    if view.titles:
        tab = tab_of(view)
        parts.append(html.Div(TABS[tab](view), id=f"tab-{tab}", className="stack"))
    return parts


def notices(view: View) -> list[Component]:
    """Return the messages above a tab."""
    waiting = "There is no run in this folder yet. The page will show one as soon as it starts."
    texts = [*view.missing(), *messages(view.experiments)] if view.library.titles else [waiting]
    return [html.P(each, className="message") for each in texts]
