from pathlib import Path

import pytest

from mvpqa.infra.errors import UserError
from mvpqa.pipelines.pretrain import pretrain


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("one line of text\n", {"graph": "none"}, "at least two different"),
        ("a b c\nd e f\n", {}, "needs a graph to be named"),
        ("word " * 5000, {}, "row 1: .* the limit is 20,000"),
    ],
    ids=["one line", "no graph", "too long"],
)
def test_invalid_text_file_error_names_the_cause(content, settings, message):
    Path("book.txt").write_text(content)
    with pytest.raises(UserError, match=message):
        pretrain(text="book.txt", **settings)
