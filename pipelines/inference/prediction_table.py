"""The CSV format of `mvp predict --out`."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from ...features.data.questions import Question
from ...infra.files import compute_fingerprint
from ..records import Prediction

_COLUMNS = ("id", "question", "predicted", "text", "probability")
_GRAPH_COLUMNS = ("abstained", "unanswerable_probability", "fallback", "evidence", "checksum")
_ENCODING = "utf-8-sig"  # Excel misreads UTF-8 without a byte-order mark.
_DECIMALS = 6
_CHECKSUM_LENGTH = 6


class _Row(NamedTuple):
    question: Question
    answer: int
    probabilities: Sequence[float]
    graph_cells: list[str]  # A table that release 0.1.0 wrote has none.


def format_table(questions: Sequence[Question], predictions: Sequence[Prediction]) -> bytes:
    """Return the CSV file for the `predictions` of `questions`."""
    rows = []
    for question, prediction in zip(questions, predictions, strict=True):
        graph_cells = [
            str(prediction["abstained"]),
            str(round(prediction["unanswerable_probability"], _DECIMALS)),
            prediction["fallback"] or "",
            _escape_formula(" | ".join(map(format_path, prediction["evidence"][prediction["answer"]]))),
        ]
        rows.append(_Row(question, prediction["answer"], prediction["probabilities"], graph_cells))
    return _encode_rows(rows)


def format_path(path: Mapping[str, Any]) -> str:
    """Return one line for `path`, an entry of a prediction's `evidence`."""
    return f"{'; '.join(map(' '.join, path['edges']))} (weight {path['weight']:.2f})"


def _encode_rows(rows: Sequence[_Row]) -> bytes:
    letters = ascii_uppercase[: max(len(row.question.choices) for row in rows)]
    buffer = io.StringIO(newline="")
    csv_writer = csv.writer(buffer)
    graph_columns = _GRAPH_COLUMNS if rows[0].graph_cells else ()
    csv_writer.writerow([*_COLUMNS, *(f"probability_{letter}" for letter in letters), *graph_columns])
    for question, index, probabilities, graph_cells in rows:
        rounded = [round(probability, _DECIMALS) for probability in probabilities]
        text_cells = (question.id, question.question, letters[index], question.choices[index])
        padding = [""] * (len(letters) - len(rounded))
        # The letter keeps a spreadsheet from reading the digest as a number.
        checksum = [f"x{compute_fingerprint(graph_cells)[:_CHECKSUM_LENGTH]}"] if graph_cells else []
        csv_writer.writerow(
            [*map(_escape_formula, text_cells), max(rounded), *rounded, *padding, *graph_cells, *checksum]
        )
    return buffer.getvalue().encode(_ENCODING)


def is_table_for(content: bytes, questions: Sequence[Question]) -> bool:
    """Return whether `content` is, byte for byte, what `format_table` gives for `questions` and some model.

    Every cell follows from the questions, the probabilities, which sum to 1, or the checksum, so an edit is
    detected.
    """
    try:
        header, *rows = csv.reader(io.StringIO(content.decode(_ENCODING), newline=""))
        has_graph_cells = header[-1] == _GRAPH_COLUMNS[-1]
        return content == _encode_rows([*_parse_rows(rows, questions, has_graph_cells)])
    except ValueError, IndexError, csv.Error:
        return False


def _parse_rows(
    rows: Sequence[list[str]], questions: Sequence[Question], has_graph_cells: bool
) -> Iterable[_Row]:
    for row, question in zip(rows, questions, strict=True):
        index = ascii_uppercase.index(row[_COLUMNS.index("predicted")])
        probabilities = [float(row[len(_COLUMNS) + offset]) for offset in range(len(question.choices))]
        is_normalised = math.isclose(sum(probabilities), 1, abs_tol=len(probabilities) * 10**-_DECIMALS)
        if not is_normalised or probabilities[index] != max(probabilities):
            raise ValueError(f"The row of question {question.id} is not a model's prediction")
        yield _Row(question, index, probabilities, row[-len(_GRAPH_COLUMNS) : -1] if has_graph_cells else [])


def _escape_formula(cell: str) -> str:
    """Prefix an apostrophe to `cell` if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
