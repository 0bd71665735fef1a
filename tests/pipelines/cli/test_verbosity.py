import logging
import os
import shlex
import sys
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
from mlflow.projects._project_spec import load_project

from mvpqa.infra.console import PACKAGE_LOGGER, get_logger
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.cli.app import main

URL = "postgresql://user:hunter2@host/db"
ALL_LINES = ["debug", "info", "Warning: warning"]
logger = get_logger("mvpqa.test_verbosity")


@pytest.fixture(autouse=True)
def restore_process_state():
    with patch.dict(os.environ), patch("sys.excepthook"):
        yield
    PACKAGE_LOGGER.setLevel(logging.INFO)


@pytest.fixture
def train():
    def log_each_level(*_, **__):
        logger.debug("debug")
        logger.info("info")
        logger.warning("warning")
        return {"model_uri": "models:/sample/1"}

    with patch("mvpqa.pipelines.train.train", Mock(side_effect=log_each_level)) as mock:
        yield mock


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("train recipe seed=1", ALL_LINES[1:]),
        ("--verbose train recipe seed=1", ALL_LINES),
        ("train --verbose recipe seed=1", ALL_LINES),
        ("train recipe seed=1 --verbose=true", ALL_LINES),
        ("--quiet train recipe seed=1", ALL_LINES[2:]),
        ("train recipe --verbose --quiet seed=1", ALL_LINES[2:]),
        ("train recipe --quiet False --seed 1", ALL_LINES[1:]),
    ],
)
def test_flags_set_the_log_level_and_are_not_recipe_keys(train, capsys, command, expected):
    main(command.split())
    train.assert_called_once_with("recipe", seed="1")
    output = capsys.readouterr()
    assert (output.out, output.err.splitlines()) == ("models:/sample/1\n", expected)


def test_mlflow_run_parameter_sets_the_log_level(train, capsys):
    entry_point = load_project(Path(__file__).parents[3]).get_entry_point("train")
    main(shlex.split(entry_point.compute_command({"verbose": "true"}, None))[3:])
    train.assert_called_once_with("sample")
    assert capsys.readouterr().err.splitlines() == ALL_LINES


def test_invalid_flag_value_is_rejected():
    with pytest.raises(SystemExit, match="Error: --quiet must be true or false, not 'very'"):
        main(["cache", "--quiet=very"])


@pytest.mark.parametrize(
    ("arguments", "choices", "level"),
    [
        ("-- --verbose --quiet", ("--verbose", "--quiet"), logging.INFO),
        ("--quiet -- --verbose -v", ("--verbose", "-v"), logging.WARNING),
        ("--verbose true false", ("true", "false"), logging.DEBUG),
    ],
)
def test_flags_consume_no_choice_of_ask(arguments, choices, level):
    with patch("mvpqa.pipelines.predict.ask", return_value={}) as ask:
        main(["ask", "--json", "model", "Which?", *arguments.split()])
    assert (ask.call_args.args, PACKAGE_LOGGER.level) == (("model", "Which?", choices), level)


@pytest.mark.parametrize("flags", [[], ["--quiet"], ["--verbose"]])
def test_only_verbose_shows_the_redacted_traceback_of_an_error(train, capsys, flags):
    train.side_effect = UserError("the store is unreachable")
    train.side_effect.__cause__ = OSError(URL)
    with pytest.raises(SystemExit, match=r"^Error: the store is unreachable$"):
        main(["train", *flags])
    text = capsys.readouterr().err
    if flags == ["--verbose"]:
        assert "Traceback" in text and "OSError: postgresql://***@host/db" in text
    else:
        assert text == ""


def test_traceback_of_an_unexpected_error_is_redacted(train, capsys):
    train.side_effect = RuntimeError(URL)
    with pytest.raises(RuntimeError) as error:
        main(["train", "--quiet"])
    sys.excepthook(error.type, error.value, error.tb)
    assert capsys.readouterr().err.endswith("RuntimeError: postgresql://***@host/db\n")


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_lists_the_flags(capsys, arguments):
    main(arguments)
    assert {"--verbose", "--quiet"} <= set(capsys.readouterr().out.split())
