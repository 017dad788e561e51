"""Which plain properties of architectures go with which results."""

from collections.abc import Sequence

import pandas as pd

from wattnas.architecture.graph import Graph
from wattnas.predictors.batch import common_operations


def properties(graphs: Sequence[Graph]) -> pd.DataFrame:
    """A row per graph: depth (edges on the longest path), size, and each operation's count."""
    frame = pd.DataFrame(
        {
            "depth": [graph.depths()[-1] for graph in graphs],
            "vertices": [len(graph.operations) for graph in graphs],
            "edges": [len(graph.edges) for graph in graphs],
        }
    )
    frame["edges per vertex"] = frame["edges"] / frame["vertices"]
    for name in sorted(common_operations(graphs)):
        frame[f"{name} count"] = [graph.operations[1:-1].count(name) for graph in graphs]
    return frame


def correlations(graphs: Sequence[Graph], results: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r between all properties and `results` that vary, each pair on its common rows."""
    own = properties(graphs).drop(columns=results.columns, errors="ignore")
    columns = own.join(results.reset_index(drop=True))
    return columns.loc[:, columns.nunique() > 1].corr()
