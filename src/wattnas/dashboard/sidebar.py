"""The choice of experiments, runs and steps."""

import dash_mantine_components as dmc
from dash import html
from dash.development.base_component import Component

from wattnas.analysis.experiments import Selection
from wattnas.analysis.history import RunHistory
from wattnas.dashboard.view import View
from wattnas.dashboard.widgets import bound, data


def sidebar(view: View) -> list[Component]:
    if not (titles := view.library.titles):
        return []
    first, second = [*view.titles, None, None][:2]
    pickers = [
        dmc.Select(
            label="Experiment",
            placeholder="choose one",
            data=titles,
            allowDeselect=False,
            **bound("experiment", first),
        ),
        dmc.Select(
            label="Compare with",
            placeholder="nothing" if len(titles) > 1 else "no other experiment",
            data=[title for title in titles if title != first],
            disabled=len(titles) == 1,
            clearable=True,
            **bound("compare", second),
        ),
    ]
    return [html.Section(pickers), *map(_controls, view.selections)]


def _controls(selection: Selection) -> Component:
    experiment, title, axis = selection.experiment, selection.title, selection.axis
    every = [str(each.number) for each in experiment.runs]
    chosen = [str(each.number) for each in selection.runs]
    first, last = experiment.span(axis)
    span = [min(max(end, first), last) for end in selection.span or (first, last)]
    best = "The fittest" if axis == "generation" else "Best so far"
    parts = [
        html.H3(title),
        dmc.CheckboxGroup(
            [part for each in experiment.runs for part in _run(each)],
            **bound(f"runs.{title}", chosen, every),
        ),
        html.Label(f"{axis.capitalize()}s"),
        dmc.RangeSlider(
            min=first,
            max=max(last, first + 1),
            minRange=0,
            marks=[{"value": end, "label": f"{end:,}"} for end in sorted({first, last})],
            disabled=first == last,
            size="sm",
            thumbFromLabel=f"First {axis}",
            thumbToLabel=f"Last {axis}",
            **bound(f"{axis}s.{title}", span, [first, last]),
        ),
        html.Label("Curves follow"),
        dmc.SegmentedControl(
            data=[{"value": "best", "label": best}, {"value": "all", "label": "All individuals"}],
            size="xs",
            fullWidth=True,
            **bound(f"members.{title}", "best" if selection.best_only else "all", "best"),
        ),
    ]
    # With an id of its own, another experiment's section never takes over these controls' state.
    return html.Section(parts, id={"section": f"{axis} {title}"}, **data(experiment=title))


def _run(history: RunHistory) -> list[Component]:
    progress = history.progress
    state = "finished" if progress.finished else "unfinished"
    if not progress.finished and progress.share is not None:
        state += f", at {progress.share:.0%}"
    return [
        dmc.Checkbox(
            value=str(history.number),
            label=f"Run {history.number} · {state}",
            description=str(progress),
            size="xs",
        ),
        html.Progress(value=str(progress.share or 0), max=1),
    ]
