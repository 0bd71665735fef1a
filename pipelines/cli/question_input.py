"""Reads the questions of `mvp ask` from standard input, one a line."""

import sys
from collections.abc import Iterator
from itertools import count

from ...features.data.json_files import parse_json
from ...features.data.questions import Question
from ...features.data.readers import parse_request_row
from ...infra.console import get_logger
from ...infra.errors import UserError

logger = get_logger(__name__)

_USAGE = "QUESTION | CHOICE | CHOICE..."


def read_stdin_questions(context: str) -> Iterator[Question]:
    """Yield each line's question as it arrives. An invalid line is an error, except at a terminal."""
    is_interactive = sys.stdin.isatty()
    if is_interactive:
        logger.info(f"Type {_USAGE}, and Ctrl-D to exit")
    for line_number in count(1):
        if is_interactive:
            print("> ", end="", file=sys.stderr, flush=True)
        try:
            if not (line := _read_line()):
                return
            if line := line.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}").strip():
                yield _parse_line(line, context, f"question-{line_number}")
        except UserError as error:
            if not is_interactive:
                raise UserError(f"Standard input, line {line_number}: {error}") from error
            logger.warning(str(error))


def _read_line() -> str:
    try:
        return sys.stdin.readline()
    except UnicodeDecodeError as error:
        raise UserError(f"the input is not valid {error.encoding}") from error


def _parse_line(line: str, context: str, default_id: str) -> Question:
    if line.startswith("{"):
        try:
            row = parse_json(line)
        except (ValueError, RecursionError) as error:
            raise UserError(f"a line that starts with a brace must be one JSON object ({error})") from error
    else:
        question, *choices = line.split("|")
        if not choices:
            raise UserError(f"write {_USAGE}, or a JSON object with 'question' and 'choices'")
        row = {"question": question, "choices": choices}
    return parse_request_row({"context": context} | row, default_id)
