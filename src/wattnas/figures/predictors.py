"""Figures about predictors: predicted against true, and correlations."""

from collections.abc import Mapping
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import NDArray
from plotly.subplots import make_subplots

from wattnas.data.cache import write_output

_BINS, _COLUMNS, _PANEL_PIXELS = 60, 3, 380


def density_figure(
    true: NDArray[np.floating], predicted: Mapping[str, NDArray[np.floating]], label: str
) -> go.Figure:
    """A panel per predictor, with the number of architectures in each bin and the line y = x."""
    # The few collapsed trainings would otherwise squeeze all other rows into a corner.
    low, high = np.quantile(true, [0.01, 0.999], method="nearest")
    margin = (high - low) / 10 or 0.5
    bins = int(np.clip(np.sqrt(len(true)), 20, _BINS))
    edges = np.linspace(low - margin, high + margin, bins + 1)
    columns = min(len(predicted), _COLUMNS)
    rows = -(-len(predicted) // columns)
    figure = make_subplots(
        rows, columns, subplot_titles=[*map(escape, predicted)], vertical_spacing=0.3 / rows
    )
    for place, values in enumerate(predicted.values()):
        counts = np.histogram2d(values, true, [edges, edges])[0]
        density = go.Heatmap(
            x=edges,
            y=edges,
            z=np.log10(np.where(counts, counts, np.nan)),
            customdata=counts,
            coloraxis="coloraxis",
            hovertemplate="true %{x:.4g}, predicted %{y:.4g}: %{customdata}<extra></extra>",
            hoverongaps=False,
        )
        ends = edges[[0, -1]]
        diagonal = go.Scatter(x=ends, y=ends, mode="lines", line={"color": "crimson", "width": 1})
        figure.add_traces([density, diagonal], place // columns + 1, place % columns + 1)
    figure.update_xaxes(title="true", range=ends).update_yaxes(range=ends)
    figure.update_yaxes(title="predicted", col=1)
    scale = {"title": "rows", "tickvals": [*range(7)], "ticktext": [10**n for n in range(7)]}
    return figure.update_layout(
        title=f"{escape(label)} of {len(true):,} held-out rows (the axes leave out the extremes)",
        coloraxis={"colorscale": "Viridis", "colorbar": scale},
        template="plotly_white",
        showlegend=False,
        height=_PANEL_PIXELS * rows + 120,
        width=_PANEL_PIXELS * max(columns, 2) + 120,
    )


def correlation_figure(matrix: pd.DataFrame) -> go.Figure:
    """A heat map of a square matrix of Pearson correlations."""
    names = [escape(str(name)) for name in matrix.columns]
    heat = go.Heatmap(
        z=matrix.to_numpy(),
        x=names,
        y=names,
        zmin=-1,
        zmax=1,
        colorscale="RdBu",
        texttemplate="%{z:.2f}",
        hovertemplate="%{x} and %{y}: %{z:.3f}<extra></extra>",
    )
    side = 250 + 42 * min(len(names), 40)
    return go.Figure(heat).update_layout(
        title="Pearson correlation",
        xaxis={"type": "category"},
        yaxis={"type": "category", "autorange": "reversed"},
        template="plotly_white",
        height=side,
        width=side + 100,
    )


def write_figure(figure: go.Figure, path: Path) -> None:
    """One HTML file that needs no network."""
    with write_output(path) as stream:
        stream.write(figure.to_html(config={"displaylogo": False}).encode())
