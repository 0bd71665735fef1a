import csv
import datetime
import gzip
import io
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mvpqa.features.data.cells import get_cell_text
from mvpqa.features.data.tables import read_rows
from mvpqa.infra.errors import UserError

CASE_DIRECTORY = Path(__file__).parents[2] / "cases" / "reading"
HEADER = ("head", "relation", "tail")


def read_table(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_rows(path, HEADER, **options))


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


cell_texts = st.text('ab 07,;\t|"\né’€½°', min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    rows=st.lists(st.tuples(cell_texts, cell_texts), min_size=1, max_size=5),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    delimiter=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n"]),
    preamble=st.sampled_from([[], [["Head"]], [["# My graph, draft 2; private", ""], []]]),
    name=st.sampled_from(["g.csv", "g.TSV", "g.csv.gz", "g.tsv.gz"]),
)
@example([("½", "x²")], "utf-8", ",", "\n", [], "g.csv")
@example([("é", "€")], "cp1252", ";", "\n", [["# Title"]], "g.csv")
@example([("北京", "🙂")], "utf-8", ",", "\n", [], "g.csv")
def test_cells_round_trip_through_any_encoding_and_dialect(
    tmp_path_factory, rows, encoding, delimiter, newline, preamble, name
):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(
        [*preamble, [" Head", "TAIL "], *rows, ["", ""]]
    )
    data = text.getvalue().encode(encoding)
    # Random characters are in no language, so their code page is undetectable. Unicode needs no hint.
    numbered_rows = read_table(
        tmp_path_factory.mktemp("table") / name,
        gzip.compress(data) if name.endswith("gz") else data,
        encoding="cp1252" if encoding == "cp1252" else "auto",
    )
    assert [row for _, row in numbered_rows] == [{"head": head, "tail": tail} for head, tail in rows]


@pytest.mark.parametrize("word", ["½", "x²", "°", "£3", "Müller", "√", "αβγ", "Łódź", "—"])
def test_utf8_with_one_non_ascii_word_is_detected(tmp_path, word):
    rows = read_table(tmp_path / "g.csv", f"head,tail\nWhat is it?,{word}\n")
    assert rows == [(2, {"head": "What is it?", "tail": word})]


def test_rows_have_line_numbers_and_unconverted_cells(tmp_path):
    text = 'My graph\n\nhead;tail;weight\nNone;"two\nlines";0,5\n\nhead;tail;weight\n007;1/2\nNA;head;\n'
    assert read_table(tmp_path / "g.csv", text) == [
        (4, {"head": "None", "tail": "two\nlines", "weight": "0,5"}),
        (8, {"head": "007", "tail": "1/2", "weight": ""}),
        (9, {"head": "NA", "tail": "head", "weight": ""}),
    ]


def test_unnamed_index_column_is_omitted(tmp_path):
    assert read_table(tmp_path / "g.csv", ",head,tail,\n0,a,b,\n") == [(2, {"head": "a", "tail": "b"})]


def test_json_lines_keep_line_numbers_and_decimal_text(tmp_path):
    text = '\n{"Head ": "a\u2028b", "weight": 1.50}\r\n\n{"head": null, "weight": 2}'
    assert read_table(tmp_path / "g.jsonl", text) == [
        (2, {"head": "a\u2028b", "weight": "1.50"}),
        (4, {"head": None, "weight": 2}),
    ]


def test_workbook_is_read_from_the_sheet_with_the_header(tmp_path):
    edges = [[], [None, "Edges"], [None, "Head", "Tail"], [None, "007", 7], [], [None, "NA", 0.5]]
    rows = read_table(write_workbook(tmp_path / "g.xlsx", notes=[["head", "the first concept"]], edges=edges))
    assert repr(rows) == repr([(4, {"head": "007", "tail": 7}), (6, {"head": "NA", "tail": 0.5})])


def test_workbook_with_two_tables_is_rejected(tmp_path):
    rows = [["head", "tail"], ["a", "b"]]
    with pytest.raises(UserError, match="'one' and 'two' both hold a table"):
        read_table(write_workbook(tmp_path / "g.xlsx", one=rows, two=rows))


def test_parquet_skips_null_rows_and_keeps_cell_types(tmp_path):
    table = pyarrow.table({"Head": ["a", None, "007"], "weight": [0.5, None, None]})
    pyarrow.parquet.write_table(table, tmp_path / "g.parquet")
    assert read_table(tmp_path / "g.parquet") == [
        (1, {"head": "a", "weight": 0.5}),
        (3, {"head": "007", "weight": None}),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.csv", "head,tail\na,b\na,b,c\n", ", row 3: it has more cells"),
        ("g.csv", "head,tail,weight\na,b,c,\n", ", row 2: it has more cells"),
        ("g.csv", "head,tail,\na,b,c\n", ", row 2: it has more cells"),
        ("g.csv", 'head,tail\na,b\na,"b\nc,d\n', ", row 3: a quote is not closed"),
        ("g.csv", 'head,tail\na,"b\nc,"d"\n', ", row 2: a quote is not closed"),
        ("g.csv", "head,tail,Head\na,b,c\n", ", row 1: 'head' names two columns"),
        ("g.csv", "from,to\na,b\n", " has no header .* head, relation, tail"),
        ("g.csv", "a,b\n" * 50 + "head,body\nc,d\n", " has no header"),
        ("g.csv", "", " is empty"),
        ("g.csv", b"head,tail\n\x81\x8d\x8f", ", row 2: the byte .* is not text"),
        ("g.csv", b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", ", row 1: the byte 0x89 is not text"),
        ("g.csv.gz", gzip.compress(b"head,tail\na,b\n", mtime=0)[:-6], " cannot be read"),
        ("g.jsonl", '{"head": "a"}\n{"head": "b\n', ", row 2: .*valid JSON"),
        ("g.jsonl", '{"head": "a", "head": "b"}', ", row 1: .*'head' names two columns"),
        ("g.jsonl", '{"head": "a"}\n[1]', ", row 2: .*JSON object"),
        ("g.jsonl", '{"from": "a"}', ", row 1: .*head, relation, tail"),
        ("g.jsonl", "\n", " is empty"),
        ("g.xlsx", "head,tail", " is not a readable workbook"),
        ("g.parquet", "head,tail", " is not a readable Parquet file"),
        ("g.pdf", "head,tail", ": .* must end in one of .csv"),
        ("g.csv", None, " does not exist"),
    ],
)
def test_errors_name_the_file_row_and_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=name + message):
        read_table(tmp_path / name, content)


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("cp1252", "Water boils at?,100 °C,50 °C"),
        ("cp1252", "At 100°C?,steam,ice"),
        ("cp1252", "What sells coffee?,hive,café"),
        ("cp1252", "Where’s the bee?,hive,river"),
        ("cp1252", "Cost?,€5,€10"),
        ("cp1252", "Dessert?,crème brûlée,pie"),
        ("cp1252", "Hvor bor du?,København,Århus"),
        ("cp1250", "Gdzie żyją pszczoły?,w ulu,w rzece"),
        ("cp1253", "Πού ζουν οι μέλισσες;,κυψέλη,ποτάμι"),
        ("cp1254", "Arılar nerede yaşar?,kovan,ırmak"),
        ("cp932", "ミツバチはどこに住んでいますか?,巣,川"),
        ("cp949", "벌은 어디에 사나요?,벌집,강"),
        ("big5", "蜜蜂住在哪裡?,蜂巢,河流"),
    ],
)
def test_legacy_encoding_is_detected_and_reported(tmp_path, capsys, encoding, row):
    path = tmp_path / "q.csv"
    path.write_bytes(f"question,A,B\n{row}".encode(encoding))
    assert [",".join(cells.values()) for _, cells in read_rows(path, ["question"])] == [row]
    assert capsys.readouterr().err.count("q.csv is not UTF-8, and is read as") == 1


@pytest.mark.parametrize("file_encoding", ["utf-8", "cp1252"])
def test_encoding_detection_reads_to_the_end_of_a_large_file(tmp_path, file_encoding):
    text = "head,tail\n" + "honey bee,a wooden hive\n" * 50_000 + "coffee,café"
    assert read_table(tmp_path / "g.csv", text.encode(file_encoding))[-1][1]["tail"] == "café"


@pytest.mark.parametrize(
    "cell", ["<meta charset=windows-1251> é", "\x1b[1m é", "+AGE- ~{a~}", "\x01\x02\x03"]
)
def test_utf8_detection_ignores_charset_hints_in_cells(tmp_path, capsys, cell):
    assert read_table(tmp_path / "g.csv", f"head,tail\na,{cell}\n") == [(2, {"head": "a", "tail": cell})]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("file_encoding", ["cp852", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("padding", ["", "\n"])
def test_encoding_applies_only_to_files_that_are_not_unicode(tmp_path, file_encoding, padding):
    data = f"head,tail\nŁódź,Dvořák{padding}".encode(file_encoding)
    assert read_table(tmp_path / "g.csv", data, encoding="cp852") == [(2, {"head": "Łódź", "tail": "Dvořák"})]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("klingon", "encoding='klingon' is not auto or a known codec"),
        ("utf-8", "row 3: the byte 0x81 is not text in utf-8"),
        ("cp1252", "row 3: the byte 0x81 is not text in cp1252"),
    ],
)
@pytest.mark.parametrize("padding", [b"", b"\n"])
def test_wrong_encoding_is_rejected(tmp_path, encoding, message, padding):
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / "g.csv", b"head,tail\na,b\nc,\x81d" + padding, encoding=encoding)


@pytest.mark.parametrize(
    "second_file",
    [
        '\ufeff"head","relation","tail"\nc,s,d\n',
        " Head,RELATION,Tail\nc,s,d\n",
        "tail,head,relation\nd,c,s\n",
        ",head,relation,tail\n0,c,s,d\n",
    ],
)
def test_repeated_header_redefines_the_columns(tmp_path, second_file):
    assert read_table(tmp_path / "g.csv", "head,relation,tail\nhead,Antonym,tail\n" + second_file) == [
        (2, {"head": "head", "relation": "Antonym", "tail": "tail"}),
        (4, {"head": "c", "relation": "s", "tail": "d"}),
    ]


def test_byte_order_marks_in_concatenated_json_lines_are_removed(tmp_path):
    assert read_table(tmp_path / "g.jsonl", '\ufeff{"head": "a"}\r\n' * 2) == [
        (1, {"head": "a"}),
        (2, {"head": "a"}),
    ]


def test_unnamed_column_with_content_is_reported_once(tmp_path, capsys):
    read_table(tmp_path / "g.csv", ",head,,,tail\n0,a,,x,b\n1,c,,y,d\n")
    assert capsys.readouterr().err == f"Warning: {tmp_path / 'g.csv'}: ignoring column 4, which has no name\n"


def read_workbook_cell(path, value, number_format="General", xml_replacements=()):
    """Return the text of a cell holding `value`. `xml_replacements` simulate another program's output."""
    book = openpyxl.Workbook()
    book.active.append(["head", "tail"])
    book.active.append(["a", value])
    book.active["B2"].number_format = number_format
    book.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode().replace("<v></v>", "<v />").replace("<v/>", "<v />")
            for old, new in xml_replacements:
                xml = xml.replace(old, new)
            target.writestr(name, xml)
    [(_, row)] = read_table(path)
    return get_cell_text(row["tail"], "tail")


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.285, "0.0%", "28.5%"),
        (1.5, "# ??/??", "1 1/2"),
        (-1234.5, "#,##0.00_);(#,##0.00)", "(1,234.50)"),
        (5, r"#,##0.00\ [$€-40C]", "5.00 €"),
        (7, "000", "007"),
        (5, '0" days"', "5 days"),
        (2, ";;;", "2"),
        (0.1 + 0.7, "General", "0.8"),
        (123456789012345, "General", "123456789012345"),
        (True, "General", "TRUE"),
        (datetime.date(1969, 7, 20), "d mmmm yyyy", "20 July 1969"),
        (datetime.date(1969, 7, 20), "mm-dd-yy", "1969-07-20"),
        (datetime.time(14, 30), "h:mm AM/PM", "2:30 PM"),
        (datetime.timedelta(hours=36), "[h]:mm", "36:00"),
        ("#DIV/0!", "General", "#DIV/0!"),
        ("one_x000D_\ntwo", "General", "one\r\ntwo"),
    ],
)
def test_workbook_cell_is_read_as_displayed(tmp_path, value, number_format, expected):
    assert read_workbook_cell(tmp_path / "g.xlsx", value, number_format) == expected


SAVED_BY_EXCEL = (' fullCalcOnLoad="1"', "")


@pytest.mark.parametrize(
    ("xml_replacements", "expected"),
    [
        ([("<v />", "<v>0.5</v>"), SAVED_BY_EXCEL], "50%"),
        ([("<v />", "<v>0</v>"), SAVED_BY_EXCEL], "0%"),
        ([("<v />", "<v>0</v>"), ("<calcPr", "<!--"), ('fullCalcOnLoad="1" />', "-->")], "0%"),
        ([('r="B2"', 'r="B2" t="str"'), SAVED_BY_EXCEL], ""),
    ],
)
def test_formula_is_read_as_its_saved_result(tmp_path, xml_replacements, expected):
    assert read_workbook_cell(tmp_path / "g.xlsx", "=C1", "0%", xml_replacements) == expected


@pytest.mark.parametrize(
    ("xml_replacements", "message"),
    [
        ([], "was never computed"),
        ([SAVED_BY_EXCEL], "was never computed"),
        ([("<v />", "<v>0</v>")], "was never computed"),
        ([("<v />", "<v>#REF!</v>"), ('r="B2"', 'r="B2" t="e"'), SAVED_BY_EXCEL], "gives #REF!"),
    ],
)
def test_formula_without_a_usable_result_is_rejected(tmp_path, xml_replacements, message):
    with pytest.raises(UserError, match=rf"tail is a formula \(B2: =C1\) that {message}"):
        read_workbook_cell(tmp_path / "g.xlsx", "=C1", xml_replacements=xml_replacements)


def test_merged_cells_fill_only_their_first_column_in_non_empty_rows(tmp_path):
    rows = [["Head"], ["head", "relation", "tail"], ["a", "r", "b"], [None, "s", "c"], [], ["d", "t"]]
    book = openpyxl.load_workbook(write_workbook(tmp_path / "g.xlsx", edges=rows))
    for cell_range in ("A1:C1", "A3:A5", "B6:C6"):
        book["edges"].merge_cells(cell_range)
    book.save(tmp_path / "g.xlsx")
    assert [list(row.values()) for _, row in read_table(tmp_path / "g.xlsx")] == [
        ["a", "r", "b"],
        ["a", "s", "c"],
        ["d", "t", ""],
    ]


def test_sparse_sheet_with_a_distant_cell_uses_bounded_memory():
    tracemalloc.start()
    try:
        rows = list(read_rows(CASE_DIRECTORY / "far-cell-other-sheet.xlsx", ["question"]))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows == [(2, {"question": "Where do bees live?", "a": "hive", "b": "river", "answer": "A"})]
    assert peak_bytes < 100e6
