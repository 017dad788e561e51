"""What applied to the chosen runs, side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict

from dash import html
from dash.development.base_component import Component

from wattnas.analysis.applied import is_import
from wattnas.analysis.differences import Line, side_by_side
from wattnas.analysis.history import RunHistory
from wattnas.analysis.wording import runs_named
from wattnas.dashboard.view import View
from wattnas.dashboard.widgets import card


def settings_tab(view: View) -> list[Component]:
    if not view.runs:
        return [html.P("Choose a run to see its settings.", className="empty")]
    note = "These settings applied to the chosen runs. A dash means that one was not set or used."
    if any(is_import(each.run) for each in view.runs):
        note += " An import has only the settings of the config.json beside its results."
    return [
        card(_table(view, "Setting", _settings), html.Small(note)),
        card(_table(view, "Environment", lambda history: history.run.header.environment)),
        *_grammars(view),
    ]


def _settings(history: RunHistory) -> dict[str, object]:
    data, ledger = history.run.header.data, history.run.ledger
    # An import's source is the folder of its results, which says nothing of its images.
    source = "not on record" if is_import(history.run) else data.source
    facts = {"data": source, "classes": len(data.classes) or None, **history.settings}
    # A search chooses these two where they are not set, and may cut the second to fit its budget.
    chosen = {
        "augmentation": ledger.augmentation and asdict(ledger.augmentation),
        "first_stage_images": ledger.first_stage_images,
    }
    return facts | {name: value for name, value in chosen.items() if value}


def _table(
    view: View, heading: str, facts: Callable[[RunHistory], Mapping[str, object]]
) -> Component:
    chosen = [each for each in view.selections if each.runs]
    names = [f"{each.title}, {runs_named([run.number for run in each.runs])}" for each in chosen]
    lines = side_by_side([{run.number: facts(run) for run in each.runs} for each in chosen])
    head = html.Thead(html.Tr([html.Th(name) for name in (heading, *names)]))
    return html.Table([head, html.Tbody([*map(_row, lines)])], className="settings")


def _row(line: Line) -> Component:
    return html.Tr([html.Td(_marked(line.name, line.differs)), *map(html.Td, line.texts)])


def _marked(text: str, differs: bool) -> list[str | Component]:
    return [f"{text} ", html.Mark("differs")] if differs else [text]


def _grammars(view: View) -> Iterator[Component]:
    """Yield a card for each grammar, with the runs that used it if there are several."""
    users = defaultdict(list)
    for each in view.runs:
        if each.run.header.grammar:
            users[each.run.header.grammar].append(f"run {each.number} of {each.experiment}")
    for grammar, names in users.items():
        several = len(users) > 1
        heading = _marked("Grammar" + f" of {', '.join(names)}" * several, several)
        yield card(html.H3(heading), html.Pre(grammar))
