import numpy as np
import pandas as pd
import pytest

from wattnas.architecture import nasbench101
from wattnas.architecture.graph import canonical, parse_graph
from wattnas.errors import UserError

CONV = "conv3x3-bn-relu"


def test_hashes_and_parameter_counts_equal_the_official_ones(reference_data):
    columns = ["architecture", "hash", "parameters"]
    table = pd.read_parquet(reference_data / "nasbench101.parquet", columns=columns)
    for text, official, parameters in table[::400].itertuples(index=False):
        graph = parse_graph(text)
        assert nasbench101.official_hash(graph) == official
        assert nasbench101.official_hash(canonical(graph)) == official
        assert nasbench101.parameter_count(graph) == parameters


def test_validity_is_judged_after_pruning():
    matrix = np.zeros((9, 9), int)
    matrix[0, 1:8] = matrix[3, 8] = 1
    graph = nasbench101.cell(matrix, ["input", *[CONV] * 7, "output"])
    assert graph.spelled() == "input conv3x3 output : 0>1 1>2"


@pytest.mark.parametrize(
    ("matrix", "inner", "cause"),
    [
        (np.eye(8, k=1), [CONV] * 6, "has 8 and 7"),
        (np.triu(np.ones((5, 5)), 1), [CONV] * 3, "has 5 and 10"),
        (np.eye(3, k=1), ["conv5x5"], "no operation conv5x5"),
        (np.eye(3, k=-1), [CONV], "above its diagonal"),
        (np.zeros((3, 3)), [CONV], "No path"),
        (np.eye(4, k=1), [CONV], "3 rows"),
    ],
)
def test_a_cell_outside_the_benchmark_is_refused_with_its_cause(matrix, inner, cause):
    with pytest.raises(UserError, match=cause):
        nasbench101.cell(matrix, ["input", *inner, "output"])
