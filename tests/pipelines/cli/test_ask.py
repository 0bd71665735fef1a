import io
import json
import subprocess
import sys

import pytest

from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.predict import ask
from tests.pipelines.support import MVP_COMMAND, assert_same_scores, run_mvp


class TerminalInput(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.slow
def test_piped_questions_are_answered_as_they_arrive_without_mlflow_or_transformers(trained_model, tmp_path):
    uri = trained_model["model_uri"]
    row = {"id": "007", "question": "Which is wet?", "choices": ["a|b", "river"], "context": "It rains."}
    exchanges = [
        ("Where do fish live? | desert | 1.10", ask(uri, "Where do fish live?", ["desert", "1.10"])),
        (json.dumps(row), ask(uri, row["question"], row["choices"], context=row["context"]) | {"id": "007"}),
    ]
    command = [sys.executable, "-E", "-X", "importtime", *MVP_COMMAND[1:], "ask", uri, "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log, **pipes) as process:
        for line, expected in exchanges:
            print(line, file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            assert_same_scores([answer["probabilities"]], [expected["probabilities"]])
            assert (answer["id"], answer["knowledge"]) == (expected["id"], expected["knowledge"])
    assert process.returncode == 0
    modules = {line.rpartition("|")[2].strip() for line in (tmp_path / "log").read_text().splitlines()}
    assert "torch" in modules
    assert not modules & {"mlflow", "transformers", "feast", "scipy.optimize"}


@pytest.mark.slow
def test_the_error_of_the_download_process_is_reported():
    result = run_mvp("ask", "models:/absent/1", "Why?", "a", "b")
    assert result.returncode == 1
    assert result.stderr.startswith("Error: No model can be read from 'models:/absent/1'")


@pytest.mark.parametrize(
    "line", ["Why?", "Why? | only", "{not JSON", pytest.param('{"question": ' + "[" * 200_000, id="nested")]
)
def test_an_invalid_line_ends_a_pipe_but_not_a_terminal(trained_model, monkeypatch, capsys, line):
    text = f"Why? | a | b\n\n{line}\nWhy? | c | d\n"
    arguments = ["ask", trained_model["model_uri"], "--json"]

    def read_answer_ids():
        return [json.loads(line)["id"] for line in capsys.readouterr().out.splitlines()]

    monkeypatch.setattr(sys, "stdin", io.StringIO(text))
    with pytest.raises(SystemExit, match="Standard input, line 3: "):
        main(arguments)
    assert read_answer_ids() == ["question-1"]
    monkeypatch.setattr(sys, "stdin", TerminalInput(text))
    main(arguments)
    assert read_answer_ids() == ["question-1", "question-4"]
