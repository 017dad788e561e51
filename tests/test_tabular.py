import io
import subprocess
import sys
from contextlib import suppress
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnas import tabular
from wattnas.errors import UserError
from wattnas.tabular import numeric_column, read_table, write_csv


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


@pytest.fixture
def read(path):
    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **{"expect": ["architecture"], **options})

    return read


@pytest.mark.parametrize(
    "content",
    [
        'architecture,score\n"a|b input:0,1",0.5\nc : 0>1,\n',
        "\ufeffArchitecture ; SCORE\r\na|b input:0,1;0,5\r\nc : 0>1;NA\r\n",
        "architecture\tscore\t\t\na|b input:0,1\t50%\t\t\n\t\t\t\nc : 0>1\n",
        'Architecture\nResults, March\n\narchitecture,score\n"a|b input:0,1","0,5"\nc : 0>1,-',
        "sep=;\rarchitecture;score\ra|b input:0,1;5e-1\rarchitecture;score\rc : 0>1;#N/A\r",
        ',architecture,score\n0, "a|b input:0,1", .5\n1, c : 0>1 ,nan\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    frame = read(content)
    assert list(frame.columns) == ["architecture", "score"]
    assert list(frame["architecture"]) == ["a|b input:0,1", "c : 0>1"]
    np.testing.assert_array_equal(frame["score"], [0.5, np.nan])


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_accents_survive_each_encoding_that_excel_writes(read, encoding, rows):
    for word in ("é", "métal", "Größe", "Äpfel", "çà", "€uro", "n°1", "œuf", "l\u2019été"):
        content = "architecture\r\n" + f"{word}\r\n" * rows
        assert set(read(content.encode(encoding))["architecture"]) == {word}


@given(st.text(st.characters(codec="utf-8", exclude_characters='"'), max_size=20))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "utf-8.csv"
    path.write_bytes(f'note\n"<{text}>"'.encode())
    assert read_table(path, text=True)["note"].item() == f"<{text}>"


def test_a_workbook_is_read_from_the_sheet_that_has_the_header(path):
    def sheet(*rows):
        def cell(value):
            text = f'<c t="inlineStr"><is><t>{value}</t></is></c>'
            return text if isinstance(value, str) else f"<c><v>{value}</v></c>"

        cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        return f"<worksheet><sheetData>{cells}</sheetData></worksheet>"

    sheets = "".join(f'<sheet name="s{n}" r:id="r{n}"/>' for n in (1, 2))
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    links = "".join(
        f'<Relationship Id="r{n}" Type="{kind}/worksheet" Target="worksheets/{n}.xml"/>'
        for n in (1, 2)
    )
    book = f'<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
    with ZipFile(path := path.with_suffix(".xlsx"), "w") as archive:
        archive.writestr("_rels/.rels", f"<Relationships>{book}</Relationships>")
        archive.writestr("xl/workbook.xml", f"<workbook><sheets>{sheets}</sheets></workbook>")
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        archive.writestr("xl/worksheets/1.xml", sheet(["Notes"]))
        rows = ["Title"], ["Path", "Label"], ["métal, 1", 1], ["007", 0.5]
        archive.writestr("xl/worksheets/2.xml", sheet(*rows))
    frame = read_table(path, expect=["path"], text=True)
    assert frame.to_dict() == {"path": {3: "métal, 1", 4: "007"}, "label": {3: "1", 4: "0.5"}}
    with pytest.raises(tabular.NoHeaderError):
        read_table(path, expect=["architecture"])


def test_a_message_quotes_only_the_start_of_a_cell(read, path):
    frame = read(f'architecture,score\na,1\nb,"{"x" * 5000}\nmore"')
    with pytest.raises(UserError, match=r"csv:3: 'x{80}\.\.\.' is not a number"):
        numeric_column(frame, "score", path)


def test_a_heading_in_words_is_the_same_name(read):
    assert "joules_per_image" in read('Architecture,"Joules per\nImage"\na,1')


def test_a_long_table_reads_the_same_in_parts(read, monkeypatch):
    content = "architecture;size;score\na;1,234;\n\nb;2;\nc\n'=d;3;0,5\n"
    whole = read(content)
    monkeypatch.setattr(tabular, "_CELLS_AT_ONCE", 3)
    pd.testing.assert_frame_equal(read(content), whole)
    assert whole["size"].dropna().to_dict() == {2: 1.234, 4: 2, 6: 3}


def test_codes_keep_their_digits_and_are_numbers_on_request(read, path):
    frame = read("architecture,id,serial\na,007,12345678901234567\nb,12,1")
    assert frame.loc[2].tolist() == ["a", "007", "12345678901234567"]
    assert numeric_column(frame, "id", path).tolist() == [7, 12]


def test_a_single_column_keeps_its_commas(read):
    frame = read('architecture\ninput:0,1\n"input:1,2"\n')
    assert list(frame["architecture"]) == ["input:0,1", "input:1,2"]


def test_an_empty_column_is_numeric_unless_it_was_expected(read):
    frame = read("architecture,score,size\n,,1\n")
    assert frame["architecture"].item() == ""
    assert np.isnan(frame["score"].item())


def test_the_index_is_the_line_in_the_file(read):
    assert list(read('Title\narchitecture,note\na,"two\nlines"\n\nb,x\n').index) == [3, 6]


def test_text_keeps_labels_that_look_like_numbers_or_gaps(read):
    frame = read("architecture,label\na,007\nb,NA\nc,\n", text=True)
    assert list(frame["label"]) == ["007", "NA", ""]


@pytest.mark.parametrize(
    ("cells", "number"),
    [("1,234;0,5", 1.234), ("1,234;0.5", 1234), ("1.234;0,5", 1234), ("1 234 567;1", 1234567)],
)
def test_other_columns_tell_what_a_comma_or_point_means(read, cells, number):
    assert read(f"architecture;size;score\na;{cells}\n")["size"].item() == number


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a;12\nb;1,234", r"table.csv:3: the comma in '1,234'"),
        ("a;0.5\nb;oom\nc;0.7", r"table.csv:3: 'oom' is not a number .* score"),
        ("a;0.5\nb;0.6\nc;0,7", r"table.csv:4: '0,7'"),
    ],
)
def test_a_doubtful_number_is_named_with_its_line(read, path, rows, message):
    frame = read(f"architecture;score\n{rows}")
    with pytest.raises(UserError, match=message):
        numeric_column(frame, "score", path)


def test_a_misspelt_column_gets_a_suggestion(read, path):
    with pytest.raises(UserError, match="Did you mean score"):
        numeric_column(read("architecture,score\na,1"), "scroe", path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n,,\n", "is empty"),
        ("model,score\na,1\n", "no column named architecture"),
        ("architecture,score,Score\na,1,2\n", "2 columns are named score"),
        ("architecture,score\na,0,5\n", "table.csv:2: more cells"),
        ('architecture,score\n"a,1\nb,2\n', "table.csv:2: .* quotation marks"),
        (b"architecture\n\x81\xff", "not text in a known encoding"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 and no more", "damaged"),
        pytest.param("architecture\n" + "a" * 200_000, "csv:2: .* limit of 131,072", id="long"),
        pytest.param("architecture" + ",a" * 2000, "2,001 columns .* limit of 2,000", id="wide"),
    ],
)
def test_a_broken_table_says_what_is_wrong(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_parquet_follows_the_same_conventions(tmp_path):
    path = tmp_path / "table.parquet"
    written = pd.DataFrame({" Architecture": ["a", "b"], "Score": [0.5, None]})
    written.set_index(" Architecture").to_parquet(path)
    frame = read_table(path, expect=["architecture"])
    assert frame["architecture"].to_dict() == {1: "a", 2: "b"}
    np.testing.assert_array_equal(numeric_column(frame, "score", path), [0.5, np.nan])
    assert list(read_table(path, text=True)["score"]) == ["0.5", ""]


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    stream = io.StringIO()
    write_csv([["=1+1", "@a", "-b", "+", "-1.5", -2, None, float("nan"), "a,b"]], stream)
    assert stream.getvalue() == "'=1+1,'@a,'-b,'+,-1.5,-2,,,\"a,b\"\n"


def test_a_written_frame_reads_back_exactly(read):
    frame = pd.DataFrame(
        {"architecture": ["=a", 'b,"c"'], "score": [0.1 + 0.2, None], "size": [1, 10**12]}, [2, 3]
    )
    stream = io.StringIO()
    write_csv(frame, stream)
    pd.testing.assert_frame_equal(read(stream.getvalue()), frame, check_exact=True)


PIECES = [*"\t,;|\"' \r\n\0\xa0\x1c\x85%.-=e019", "architecture", "NA", "inf", "1,234", "\u2212"]


@settings(max_examples=100)
@given(
    st.sampled_from(["", "architecture,a\n", "a;architecture;"]), st.lists(st.sampled_from(PIECES))
)
def test_any_text_is_a_table_or_a_message(tmp_path_factory, header, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join([header, *pieces]).encode())
    with suppress(UserError):
        frame = read_table(path, expect=["architecture"])
        assert "architecture" in frame
        assert frame.index.is_unique
        assert numeric_column(frame, frame.columns[-1], path).index.equals(frame.index)


@given(st.lists(st.text("=+-@' \t\n\",;a1").map(str.strip).filter(bool), min_size=1))
def test_written_text_is_no_formula_and_reads_back_the_same(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as stream:
        write_csv([["row", "note"], *enumerate(cells)], stream)
    assert read_table(path, text=True)["note"].tolist() == cells
    for shown in pd.read_csv(path, dtype=str)["note"]:
        assert shown[0] not in "=+-@" or shown[1:].isdigit()


def test_writing_needs_no_pandas():
    script = (
        "import sys; sys.modules['pandas'] = None\n"
        "from wattnas.tabular import write_csv; write_csv([['a', 1]], sys.stdout)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "a,1\n"
