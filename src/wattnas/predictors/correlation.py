"""Which plain properties of architectures go with which results."""

from array import array
from collections.abc import Iterable

import numpy as np
import pandas as pd

from wattnas.architecture.graph import Edges, Graph
from wattnas.predictors.batch import common_operations


def correlations(graphs: Iterable[Graph], results: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r between all properties and `results` that vary, each pair on its common rows."""
    own = _properties(graphs).drop(columns=results.columns, errors="ignore")
    columns = own.join(results.reset_index(drop=True))
    return columns.loc[:, columns.min() < columns.max()].corr()


def _properties(graphs: Iterable[Graph]) -> pd.DataFrame:
    """A row per graph: depth (edges on the longest path), size, and each operation's count."""
    # A space has far fewer wirings, and lists of operations, than graphs.
    depth_of: dict[Edges, int] = {}
    number_of: dict[tuple[str, ...], int] = {}
    depths, edges, numbers = array("h"), array("h"), array("i")
    for graph in graphs:
        if (depth := depth_of.get(graph.edges)) is None:
            depth = depth_of[graph.edges] = graph.depths()[-1]
        depths.append(depth)
        edges.append(len(graph.edges))
        numbers.append(number_of.setdefault(graph.operations, len(number_of)))

    counts = {"vertices": [*map(len, number_of)]}
    for name in sorted(common_operations([Graph(names, ()) for names in number_of])):
        counts[f"{name} count"] = [names[1:-1].count(name) for names in number_of]
    frame = pd.DataFrame(counts, dtype="int16").take(np.asarray(numbers)).reset_index(drop=True)
    frame["depth"], frame["edges"] = np.asarray(depths), np.asarray(edges)
    frame["edges per vertex"] = frame["edges"] / frame["vertices"]
    return frame
