import pytest

from mvpqa.infra.errors import UserError
from mvpqa.pipelines.report import report


def test_output_path_must_end_in_html():
    with pytest.raises(UserError, match="must end in"):
        report("models:/quiz/1", out="questions.csv")
