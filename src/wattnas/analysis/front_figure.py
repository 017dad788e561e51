"""The accuracy-cost front as a figure."""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from wattnas.energy.reading import ESTIMATE
from wattnas.runs.records import Candidate, Cost, cost_of
from wattnas.runs.run import Run

_AXES: dict[Cost, str] = {
    "energy": "joules per image",
    "time": "seconds per image",
    "macs": "multiply-accumulates",
    "parameters": "parameters",
}


def front_figure(run: Run) -> go.Figure:
    """Candidates after their short trainings, under the front."""
    cost: Cost = "parameters" if run.header.cost == "none" else run.header.cost
    on_front = {candidate.id for candidate in run.front}
    others = [c for c in run.candidates if c.latest_stage and c.id not in on_front]
    figure = go.Figure(
        [
            _points(others, cost, name="other candidates", mode="markers", marker_color="#b4bcc8"),
            _points(
                run.front,
                cost,
                name="front" if run.finished else "provisional front",
                mode="lines+markers",
                line={"shape": "hv", "color": "#0b7a5b"},
                marker_size=10,
            ),
        ]
    )
    sources = {c.latest_energy.source for c in run.candidates if c.latest_energy}
    label = _AXES[cost] + " (estimated)" * (cost == "energy" and ESTIMATE in sources)
    return figure.update_layout(
        xaxis={"title": label, "type": "log", "exponentformat": "SI"},
        yaxis={"title": "validation accuracy", "tickformat": ".1%"},
        template="plotly_white",
    )


def _points(candidates: Sequence[Candidate], cost: Cost, **style: Any) -> go.Scatter:
    return go.Scatter(
        x=[cost_of(cost, each.design, each.latest_energy) for each in candidates],
        y=[each.summary()["valid_accuracy"] for each in candidates],
        customdata=[each.id for each in candidates],
        hovertemplate="id %{customdata}: %{y:.2%} at %{x:.3s}<extra></extra>",
        **style,
    )
