"""The error that the command line shows as one message, with no traceback."""

import re

# Credentials in a URL or a connection string, which libraries quote in their error messages.
_SECRET = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=password=)[^,&\s]+", re.IGNORECASE)


def redact_secrets(text: str) -> str:
    return _SECRET.sub("***", text)


def summarize_error(error: BaseException) -> str:
    """Return the first line of the error's message, or the name of its type if the message is blank."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


class UserError(ValueError):
    """An error that the user can correct. Its message names the cause and, if possible, the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_secrets(message))
