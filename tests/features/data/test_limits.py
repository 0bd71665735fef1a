import gzip
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from mvpqa.features.data.readers import read_questions
from mvpqa.features.data.text_files import MAX_FILE_BYTES, InputFile
from mvpqa.features.graph.graph_files import read_edges
from mvpqa.infra.errors import UserError

ROOT = Path(__file__).parents[3]
MEMORY_LIMIT_BYTES = 2**29
TIMEOUT_SECONDS = 20
SCRIPT = f"""
import resource, sys
from pathlib import Path
from mvpqa.features.data.readers import read_questions
from mvpqa.infra.errors import UserError
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_LIMIT_BYTES}, {MEMORY_LIMIT_BYTES}))
try:
    print(len(read_questions(Path(sys.argv[1]))), "questions")
except UserError as error:
    print(error)
"""


def read_with_resource_limits(path):
    command = [sys.executable, "-c", SCRIPT, path]
    return subprocess.check_output(command, cwd=ROOT, text=True, timeout=TIMEOUT_SECONDS)


def test_workbook_with_a_far_cell_is_read():
    assert (
        read_with_resource_limits(ROOT / "tests/cases/reading/far-cell-other-sheet.xlsx") == "1 questions\n"
    )


def test_gzip_file_that_expands_to_8_gib_is_rejected(tmp_path):
    (tmp_path / "q.csv.gz").write_bytes(gzip.compress(b"0" * 2**24) * 512)
    assert "expands to more than 200 times its size" in read_with_resource_limits(tmp_path / "q.csv.gz")


def test_workbook_that_expands_hugely_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "q.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 2**25)
    assert "expands to more than 200 times its size" in read_with_resource_limits(tmp_path / "q.xlsx")


def test_file_above_the_size_limit_is_rejected(tmp_path):
    with (tmp_path / "q.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "more than 2 GiB" in read_with_resource_limits(tmp_path / "q.csv")


@pytest.mark.parametrize("depth", [100, 5000, 1_000_000])
def test_deeply_nested_json_is_rejected(tmp_path, depth):
    (tmp_path / "q.jsonl").write_text(f'{{"question": {"[" * depth}{"]" * depth}}}')
    assert "row 1: its JSON is nested more than 100 levels" in read_with_resource_limits(tmp_path / "q.jsonl")


def test_json_at_the_depth_limit_is_read(tmp_path):
    (tmp_path / "q.jsonl").write_text(f'{{"question": "Why?", "choices": [1, 2], "x": {"[" * 99}{"]" * 99}}}')
    assert len(read_questions(tmp_path / "q.jsonl")) == 1


def test_deeply_nested_list_cell_is_rejected(tmp_path):
    (tmp_path / "q.csv").write_text(f"question,choices\nWhy?,{'[' * 60_000}{']' * 60_000}\n")
    assert "q.csv, row 2: " in read_with_resource_limits(tmp_path / "q.csv")


def test_cell_above_the_length_limit_is_rejected(tmp_path):
    (tmp_path / "q.csv").write_text(f"question,A,B,note\nWhy?,x,y,{'z' * 131_073}\n")
    assert "too long (field larger than field limit (131072))" in read_with_resource_limits(
        tmp_path / "q.csv"
    )


def test_file_above_the_question_limit_is_rejected(tmp_path):
    (tmp_path / "q.csv").write_text("question,A,B\n" + "Why?,x,y\n" * 1_000_001)
    assert "more than 1,000,000 questions" in read_with_resource_limits(tmp_path / "q.csv")


def test_graph_above_the_edge_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("mvpqa.features.graph.graph_files.MAX_EDGES", 3)
    (tmp_path / "g.csv").write_text("head,relation,tail\n" + "a,r,b\n" * 3)
    assert len(read_edges(InputFile(tmp_path / "g.csv")).edges) == 3
    (tmp_path / "g.csv").write_text("head,relation,tail\n" + "a,r,b\n" * 4)
    with pytest.raises(UserError, match="more than 3 edges"):
        read_edges(InputFile(tmp_path / "g.csv"))
