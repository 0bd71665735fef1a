import pytest

from mvpqa.infra.errors import UserError
from mvpqa.infra.traces import start_span


def test_an_unknown_value_of_the_variable_is_refused(monkeypatch):
    monkeypatch.setenv("MVP_TRACES", "of")
    with (
        pytest.raises(UserError, match="MVP_TRACES must be true or false"),
        start_span("root", "CHAIN", list),
    ):
        pass
