from random import Random

import pandas as pd
import pytest

from wattnas.architecture import nasbench101
from wattnas.errors import UserError
from wattnas.spaces import likeness
from wattnas.spaces.table import Table, write_table

A, B = "input a output : 0>1 1>2", "input a b output : 0>1 0>2 1>3 2>3"


@pytest.fixture
def table_of(tmp_path):
    def read(*lines):
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        return Table.read(tmp_path / "t.csv")

    return read


def test_rows_with_gaps_are_left_out_and_spellings_are_kept(table_of):
    table = table_of("Architecture;Joules", f"{A};", "output  input : 1>0;0,5").having("Joules")
    assert table.architectures == ["output  input : 1>0"]
    assert table.column("joules").tolist() == [0.5]


def test_accuracies_that_are_all_in_percent_become_fractions(table_of):
    table = table_of("architecture,test_acc,seconds", f"{A},91,91", f"{B},50,0.5")
    assert table.numeric().to_dict("list") == {"test_acc": [0.91, 0.5], "seconds": [91, 0.5]}


def test_a_heading_that_says_percent_settles_a_collapsed_training(table_of):
    table = table_of("architecture,Accuracy (%)", f"{A},70", f"{B},1")
    assert table.column("accuracy (%)").tolist() == [0.7, 0.01]


def test_part_of_a_table_keeps_the_unit_of_the_whole(table_of):
    table = table_of("architecture,acc %,joules", f"{A},70,", f"{B},1,2")
    assert table.having("acc %", "joules").column("acc %").tolist() == [0.01]


@pytest.mark.parametrize("rows_per_block", [7, 1000])
def test_likeness_counts_the_traits_in_which_graphs_differ(monkeypatch, rows_per_block):
    monkeypatch.setattr(likeness, "_ROWS_PER_BLOCK", rows_per_block)
    random = Random(0)
    crowd = [f"layer:a w:{random.randrange(99)} " * random.randint(1, 30) for _ in range(60)]
    texts = [*crowd, "layer:b w:1", "layer:b w:2", "layer:c w:1", "output b input : 2>1 1>0"]
    distances = likeness.Likeness(texts).distances_from(60)
    distances -= distances[60]
    # Another option is two traits; another operation brings its degrees, edges and option along.
    assert distances[60:].tolist() == [0, 2, 10, 1]
    assert distances[:60].min() >= 10


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"{A},91.5", "t.csv:3: 91.5 in column accuracy mixes percent with fractions"),
        (f"{A},-0.5", "t.csv:3: -0.5 in column accuracy is not an accuracy"),
        (f"{A},inf", "t.csv:3: inf in column accuracy is not finite"),
        (f"{A},good", "t.csv:3: 'good' is not a number"),
        ("input a output : 0>1 1>0 1>2,0.5", "t.csv:3: The graph has a cycle"),
        (",0.5", "t.csv:3: '' is not an architecture"),
        (f"{A},", "t.csv has too few rows with a value in accuracy: 2, where at least 3"),
    ],
)
def test_a_fault_is_reported_with_file_row_and_cause(table_of, row, message):
    table = table_of("architecture,accuracy", f"{A},0.9", row, f"{B},0.8")
    with pytest.raises(UserError, match=message):
        _ = table.having("accuracy", at_least=3).architectures


def test_a_query_finds_an_architecture_under_any_numbering(table_of):
    table = table_of("architecture,accuracy,seconds", f"{A},0.9,3", f"{B},0.8,")
    assert table.query("output b a input : 3>1 3>2 1>0 2>0") == {"accuracy": 0.8}
    with pytest.raises(UserError, match="has no row"):
        table.query("input b output : 0>1 1>2")


def test_a_cell_written_for_the_official_api_is_found_in_nasbench101(reference_data):
    matrix = [[0] * 7 for _ in range(7)]
    for source, target in (0, 1), (0, 2), (0, 3), (0, 5), (1, 6), (2, 6), (3, 4), (4, 6), (5, 6):
        matrix[source][target] = 1
    ops = ["input", "conv1x1-bn-relu", *["conv3x3-bn-relu"] * 3, "maxpool3x3", "output"]
    cell = nasbench101.cell(matrix, ops)
    results = Table.read(reference_data / "nasbench101.parquet").query(cell)
    assert results["parameters"] == nasbench101.parameter_count(cell)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_written_table_reads_back_and_holds_no_formula(tmp_path, name):
    frame = pd.DataFrame({"architecture": ["=a b : 0>1", A], "joules": [0.25, None]})
    write_table(frame, tmp_path / name)
    table = Table.read(tmp_path / name)
    assert table.having("joules").architectures == ["=a b : 0>1"]
    assert name == "out.parquet" or "\n'=a b" in (tmp_path / name).read_text()


def test_a_percent_sign_under_a_heading_in_percent_counts_once(tmp_path):
    rows = [f"Layer:fc num-units:{n},{cell}" for n, cell in enumerate(["91.2", "93%", "88.5%"], 1)]
    (path := tmp_path / "t.csv").write_text("\n".join(["architecture,Accuracy (%)", *rows]))
    table = Table.read(path)
    assert table.column("Accuracy (%)").tolist() == pytest.approx([0.912, 0.93, 0.885])
    assert len(table.graphs) == 3
