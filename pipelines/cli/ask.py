"""The `mvp ask` command."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout

from . import formatting
from .formatting import format_records
from .options import Backbone, Device, Json


def ask(
    model: str,
    question: str | None = None,
    /,
    *choices: str,
    context: str = "",
    device: Device = "auto",
    backbone: Backbone = None,
    as_json: Json = False,
) -> Iterator[str]:
    """Answer a question with a registered model, and show the knowledge that it used.

    With no QUESTION, it keeps the model loaded and answers each line of standard input:
    `QUESTION | CHOICE | CHOICE...`, or a JSON object with question and choices.
    """
    if question is None:
        return _answer_stdin(model, context, device, backbone, as_json)
    from ..predict import ask

    answer = ask(model, question, choices, context=context, device=device, backbone=backbone)
    return format_records([answer], as_json, formatting.describe_answer)


def _answer_stdin(
    model: str, context: str, device: str, backbone: str | None, as_json: bool
) -> Iterator[str]:
    from ..inference.loading import load_model
    from .question_input import read_stdin_questions

    # A generator runs after the command line's own redirection has ended.
    with redirect_stdout(sys.stderr):
        predictor = load_model(model, device=device, backbone=backbone, one_at_a_time=None)
    for question in read_stdin_questions(context):
        with redirect_stdout(sys.stderr):
            (answer,) = predictor.predict([question])
        yield from format_records([answer.to_json()], as_json, formatting.describe_answer)
        if not as_json:
            yield ""
        sys.stdout.flush()  # A program at the other end of a pipe waits for this answer.
