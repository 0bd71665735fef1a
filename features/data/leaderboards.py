"""The submission format of each benchmark's leaderboard."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ...infra.errors import UserError
from .questions import Question


@dataclass(frozen=True)
class Leaderboard:
    file_format: Literal["csv", "lst", "jsonl"]
    labels: str  # One character for each choice.

    def check_questions(self, questions: Sequence[Question]) -> None:
        for number, question in enumerate(questions, 1):
            if len(question.choices) != len(self.labels):
                raise UserError(
                    f"Question {question.id} has {len(question.choices)} choices, and this leaderboard's "
                    f"have {len(self.labels)}"
                )
            if self.file_format != "lst" and question.id == f"question-{number}":
                raise UserError(f"Question {number} has no id, which this leaderboard needs")

    def format_submission(self, questions: Sequence[Question], answers: Sequence[int]) -> str:
        rows = [(question.id, self.labels[i]) for question, i in zip(questions, answers, strict=True)]
        if self.file_format == "jsonl":
            return "".join(json.dumps({"id": id_, "answerKey": label}) + "\n" for id_, label in rows)
        if self.file_format == "lst":
            return "".join(f"{label}\n" for _, label in rows)
        output = io.StringIO()
        csv.writer(output, lineterminator="\n").writerows(rows)
        return output.getvalue()

    def check_submission(self, text: str, questions: Sequence[Question]) -> None:
        """Check the line count, ids, order and labels of the submission `text` against `questions`."""
        if self.file_format == "jsonl":
            rows = [[row["id"], row["answerKey"]] for row in map(json.loads, text.splitlines())]
        else:
            rows = list(csv.reader(io.StringIO(text)))
        if len(rows) != len(questions):
            raise UserError(f"The submission has {len(rows):,} lines for {len(questions):,} questions")
        for number, (row, question) in enumerate(zip(rows, questions, strict=True), 1):
            id_cells = [] if self.file_format == "lst" else [question.id]
            if row not in ([*id_cells, label] for label in self.labels):
                expected = " and ".join([*id_cells, f"one of {', '.join(self.labels)}"])
                raise UserError(f"Line {number} of the submission is {row}, and should be {expected}")


_OPENBOOKQA = Leaderboard("csv", "ABCD")
LEADERBOARDS = {
    "csqa": Leaderboard("csv", "ABCDE"),
    "obqa": _OPENBOOKQA,
    "obqa-book": _OPENBOOKQA,
    "obqa-oracle": _OPENBOOKQA,
    "siqa": Leaderboard("lst", "123"),
    "piqa": Leaderboard("lst", "01"),
    "hellaswag": Leaderboard("lst", "0123"),
    "riddlesense": Leaderboard("jsonl", "ABCDE"),
}
