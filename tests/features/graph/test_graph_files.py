import gzip
from pathlib import Path

import openpyxl
import pytest

from mvpqa.features.data.text_files import InputFile
from mvpqa.features.graph.graph_files import read_edges
from mvpqa.infra.errors import UserError

CASES = Path(__file__).parents[2] / "cases" / "reading"


def read_graph(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    edge_file = read_edges(InputFile(path, **options))
    return [tuple(edge.values()) for edge in edge_file.edges.to_pylist()], edge_file.from_conceptnet


def test_headerless_weighted_file_is_head_relation_tail():
    assert read_graph(CASES / "headerless-weighted.tsv") == (
        [
            ("hammer", "UsedFor", "nail", 0.9),
            ("umbrella", "ProtectsFrom", "rain", 0.9),
            ("bread", "AtLocation", "oven", 0.9),
            ("sheep", "HasA", "wool", 0.9),
        ],
        False,
    )


def test_headerless_file_is_parsed_like_any_table(tmp_path):
    text = 'Łódź\tlies in\tPoland\t0,5\r\n\r\n"a ""b"""\tlies in\tc\r\n'
    assert read_graph(tmp_path / "g.tsv", text.encode("cp1250"), encoding="cp1250") == (
        [("Łódź", "lies in", "Poland", 0.5), ('a "b"', "lies in", "c", 1.0)],
        False,
    )


@pytest.mark.parametrize("line", ["a\tr\tb\t2\r", '"a"\t"r"\t"b"\t"2"\n', "a\tr\tb\t2\t\n"])
def test_headerless_file_accepts_cr_quotes_and_trailing_tab(tmp_path, line):
    assert read_graph(tmp_path / "g.tsv", line * 2) == ([("a", "r", "b", 2)] * 2, False)


def test_qagnn_file_is_recognised_by_its_relations(tmp_path):
    text = 'antonym\t"ab\tcafé\t1.0\nisa\tcauses\tword\t2.5\n'
    assert read_graph(tmp_path / "g.csv.gz", gzip.compress(text.encode()), encoding="cp1250") == (
        [('"ab', "antonym", "café", 1.0), ("causes", "isa", "word", 2.5)],
        True,
    )


def test_concept_named_like_a_relation_does_not_trigger_qagnn_detection(tmp_path):
    assert read_graph(tmp_path / "g.tsv", "antonym\tIsA\tword\t1\n") == (
        [("antonym", "IsA", "word", 1)],
        False,
    )


@pytest.mark.parametrize(
    ("text", "column_number"),
    [
        ("treats\taspirin\tpain\t1\ntreats\tinsulin\tdiabetes\t1\n", 1),
        ("aspirin\tpain\ttreats\t1\ninsulin\tdiabetes\ttreats\t1\n", 3),
        ("hammer\tnail\tUsedFor\t1\n", 3),
    ],
)
def test_headerless_file_with_other_column_order_is_rejected(tmp_path, text, column_number):
    with pytest.raises(UserError, match=f"row 1: .* or column {column_number} .* Add a header"):
        read_graph(tmp_path / "g.tsv", text)


def test_workbook_weight_ignores_number_format(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["head", "relation", "tail", "weight"])
    for number_format in ("0%", "#,##0", "General"):
        workbook.active.append(["half", "equals", 0.5, 1000 / 3])
        workbook.active.cell(workbook.active.max_row, 3).number_format = "0%"
        workbook.active.cell(workbook.active.max_row, 4).number_format = number_format
    workbook.save(tmp_path / "g.xlsx")
    assert read_graph(tmp_path / "g.xlsx") == ([("half", "equals", "50%", 1000 / 3)] * 3, False)


def test_ignored_columns_are_logged_once(tmp_path, capsys):
    read_graph(tmp_path / "g.csv", "head,relation,tail,score\na,r,b,0.1\nc,r,d,0.2\n")
    assert capsys.readouterr().err == f"Warning: {tmp_path / 'g.csv'}: ignoring the column 'score'\n"


@pytest.mark.parametrize("delimiter", ["|", "\t"])
def test_headerless_triples_are_read_in_batches(tmp_path, delimiter, monkeypatch):
    monkeypatch.setattr("mvpqa.features.graph.graph_files._BATCH_SIZE", 2)
    triples = [("$9.99, or less", "made_by", "Émile"), ("'71", "year", "2014"), ("Up", "made_by", "O'Hara")]
    text = "\r\n".join(map(delimiter.join, triples))
    assert read_graph(tmp_path / "kb.txt", text) == ([(*triple, 1) for triple in triples], False)


def test_unknown_header_is_not_read_as_an_edge(tmp_path):
    with pytest.raises(UserError, match="no header that names"):
        read_graph(tmp_path / "g.tsv", "one\tother\tkind\na\tb\tlikes\none\tother\tkind\nc\tb\tlikes\n")
