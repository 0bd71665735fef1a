"""`mvp inspect`: shows how the start of a question or graph file is read. It stores nothing."""

from collections import Counter
from pathlib import Path
from string import ascii_uppercase

from ..features.data.answers import AnswerFormat
from ..features.data.column_names import EDGE_ROLES, QUESTION_ROLES, parse_column_mapping
from ..features.data.published.mapping import get_columns_by_role
from ..features.data.published.question_rows import is_question_file
from ..features.data.readers import attach_answers, parse_question_file
from ..features.data.text_files import InputFile
from ..infra.errors import UserError
from .records import Inspected

# A preview's time must not depend on the file's size.
_MAX_ROWS = 5000
_MAX_BYTES = 2**25
_QUESTION_COUNT = 3
_EDGE_COUNT = 10


def inspect(
    file: str | Path,
    *,
    answer_format: AnswerFormat = "auto",
    encoding: str = "auto",
    columns: str = "auto",
    names: str | Path = "auto",
) -> Inspected:
    """Return the columns and the first questions or edges of `file`, as the other commands read them."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"{path} is not a file")
    input_file = InputFile(path, encoding, _MAX_BYTES)
    record = Inspected(
        file=str(path),
        kind="",
        count=0,
        complete=True,
        columns={},
        answer_counts={},
        questions=[],
        edges=[],
        aliases=[],
    )
    has_edge_columns = parse_column_mapping(columns, EDGE_ROLES)
    question_mapping = parse_column_mapping(columns, QUESTION_ROLES)
    if (question_mapping and not has_edge_columns) or is_question_file(input_file, question_mapping):
        _add_questions(record, input_file, columns, answer_format)
    else:
        _add_edges(record, input_file, columns, str(names))
    return record


def _add_questions(record: Inspected, file: InputFile, columns: str, answer_format: AnswerFormat) -> None:
    rows = parse_question_file(file, columns, max_rows=_MAX_ROWS)
    [questions] = attach_answers([rows], answer_format)
    letters = (
        "none" if question.answer is None else ascii_uppercase[question.answer] for question in questions
    )
    record["kind"] = "questions"
    record["count"] = len(questions)
    record["complete"] = len(questions) < _MAX_ROWS
    record["columns"] = get_columns_by_role(rows[0].column_names, columns)
    record["answer_counts"] = dict(sorted(Counter(letters).items()))
    record["questions"] = [
        {
            "id": q.id,
            "context": q.context,
            "question": q.question,
            "choices": [*q.choices],
            "answer": q.answer,
        }
        for q in questions[:_QUESTION_COUNT]
    ]


def _add_edges(record: Inspected, file: InputFile, columns: str, names: str) -> None:
    # Arrow and NumPy take longer to import than questions take to read.
    from ..features.graph.concept_names import resolve_concept_names
    from ..features.graph.graph_files import read_edges
    from ..features.graph.naming import name_edges

    edge_file = read_edges(file, columns, _MAX_ROWS)
    record["complete"] = len(edge_file.edges) < _MAX_ROWS
    # The labels of an RDF or KGTK file may come after the preview.
    if names == "auto" and edge_file.has_literals and not record["complete"]:
        names = "none"
    edges, aliases = name_edges(edge_file, file.path, names, file.encoding)
    if record["complete"] and not len(edges):
        raise UserError(f"{file.path} holds no questions or edges")
    heads, tails = resolve_concept_names(edges["head"], edges["tail"])
    cells = (column[:_EDGE_COUNT].to_pylist() for column in (heads, edges["relation"], tails))
    record["kind"] = "graph"
    record["count"] = len(edges)
    record["columns"] = {role: [name] for role, name in edge_file.columns.items()}
    record["edges"] = [*map(list, zip(*cells, strict=True))]
    record["aliases"] = [*map(list, aliases[:_EDGE_COUNT])]
