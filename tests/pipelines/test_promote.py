import pytest

from mvpqa.pipelines.cli.app import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["promote", "runs:/0/model"], "names no registered version"),
        (["promote", "models:/absent/1"], "No model can be read from"),
        (["promote", "models:/absent/1", "--force", "--rollback"], "only one of"),
        (["models", "absent"], "No model is registered as 'absent'"),
    ],
)
def test_invalid_arguments_exit_with_the_cause(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(arguments)
