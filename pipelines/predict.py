"""`mvp predict` and `mvp ask`: answer a file of questions, or one question, with a registered model."""

from collections.abc import Sequence
from pathlib import Path

from ..features.data.questions import Question
from ..features.data.readers import parse_request_row, read_unlabelled_questions
from ..infra.errors import UserError
from ..infra.output_files import OutputFile
from ..infra.process import raise_gc_threshold
from .inference.prediction_table import format_table, is_table_for
from .records import Prediction


@raise_gc_threshold()
def predict(
    model: str,
    file: str | Path,
    *,
    out: str | Path | None = None,
    encoding: str = "auto",
    columns: str = "auto",
    device: str = "auto",
    backbone: str | None = None,
) -> list[Prediction]:
    """Return the answer of `model` to each question of `file`, in order. `out` also gets them, as CSV."""
    path = Path(file).expanduser()
    questions = read_unlabelled_questions(path, encoding=encoding, columns=columns)
    output_file = _open_output_file(Path(out).expanduser(), questions) if out else None
    # PyTorch and MLflow take seconds to import, which an error in the file need not wait for.
    from .inference.loading import load_model

    predictor = load_model(model, device=device, backbone=backbone)
    if predictor.lineage.is_oracle and not all(question.context for question in questions):
        questions = read_unlabelled_questions(path, gold_fact=True, encoding=encoding, columns=columns)
    predictions = [answer.to_json() for answer in predictor.predict(questions)]
    if output_file:
        output_file.write(format_table(questions, predictions))
    return predictions


def ask(
    model: str,
    question: str,
    choices: Sequence[str],
    *,
    context: str = "",
    device: str = "auto",
    backbone: str | None = None,
) -> Prediction:
    """Return the answer of `model` to `question`, which is one of `choices`."""
    row = {"question": question, "choices": list(choices), "context": context}
    questions = [parse_request_row(row, "question-1")]
    from .inference.loading import load_model

    return load_model(model, device=device, backbone=backbone).predict(questions)[0].to_json()


def _open_output_file(path: Path, questions: Sequence[Question]) -> OutputFile:
    if path.suffix.lower() != ".csv":
        raise UserError(f"--out {path} must end in .csv. For JSON, use --json")
    return OutputFile(
        path,
        command="mvp predict",
        remedy="give another path as --out",
        is_unmodified_output=lambda content: is_table_for(content, questions),
    )
