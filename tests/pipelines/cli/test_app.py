import json
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.pipelines.cli.app import main
from tests.pipelines.support import DEV_PATH, MVP_COMMAND, parse_json_lines, run_mvp
from tests.services import limit_file_size

KNOWLEDGE_ARGUMENTS = ["knowledge", DEV_PATH, "--graph", SAMPLE_DIRECTORY / "graph.csv"]
KNOWLEDGE_ARGUMENTS += ["--train", SAMPLE_DIRECTORY / "train.jsonl", "--json"]
VALID_CSV = "id,question,A,B,answer\n1,Is ice cold?,yes,no,A\n"


def test_knowledge_prints_the_documented_json_and_text(capsys):
    Path("graph.csv").write_text("head,relation,tail\nice_cream,AtLocation,freezer\npea,AtLocation,freezer\n")
    Path("train.csv").write_text("question,A,B,answer\nWhere are peas kept?,freezer,oven,A\n")
    Path("new.csv").write_text("id,question,A,B\nq,Where is ice cream kept?,freezer,\x1b[2J\n")
    arguments = [
        "knowledge",
        "new.csv",
        "--graph",
        "graph.csv",
        "--train",
        "train.csv",
        "--self-view",
        "longest",
    ]
    main([*arguments, "--json"])
    [record] = parse_json_lines(capsys.readouterr().out)
    assert (record["id"], record["question"], record["answer"]) == ("q", "Where is ice cream kept?", None)
    assert record["choices"][0] == {
        "text": "freezer",
        "self_view": ["ice cream", "AtLocation", "freezer"],
        "consensus_view": [["pea", "AtLocation", "freezer"]],
        "facts": [],
        "paths": [],
        "subgraph": [],
        "entities": ["freezer"],
        "relation_paths": [[["ice cream", "AtLocation", "freezer"]]],
    }
    assert record["choices"][1]["self_view"] is None
    main(arguments)
    text = capsys.readouterr().out
    assert "self:      ice cream AtLocation freezer" in text
    assert "linked by: ice cream AtLocation freezer" in text
    assert "\x1b" not in text
    main([*arguments, "--views", "none"])
    assert [line.split(":")[0].strip() for line in capsys.readouterr().out.splitlines()[1:4]] == [
        "Entities",
        "A. freezer",
        "linked by",
    ]


@pytest.mark.slow
def test_unencodable_character_is_printed_as_an_escape():
    Path("q.csv").write_text("question,A,B\nA café?,yes,no\n", encoding="utf-8")
    process = run_mvp("knowledge", "q.csv", "--graph", "none", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "A caf\\xe9?" in process.stdout


@pytest.mark.slow
def test_knowledge_does_not_depend_on_the_hash_seed(tmp_path):
    def run_with_seed(seed):
        return run_mvp(
            *KNOWLEDGE_ARGUMENTS, env=os.environ | {"PYTHONHASHSEED": seed, "MVP_HOME": str(tmp_path / seed)}
        ).stdout

    output = run_with_seed("1")
    assert len(parse_json_lines(output)) == 80
    assert run_with_seed("2") == output


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], KNOWLEDGE_ARGUMENTS, ["cache"]])
def test_lightweight_commands_import_no_large_library(arguments):
    command = [sys.executable, "-X", "importtime", *MVP_COMMAND[1:], *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert process.stdout
    assert "cyclopts" in imported
    assert not imported & {"torch", "mlflow", "feast", "transformers", "great_expectations"}


@pytest.mark.parametrize(
    ("rows", "setting", "message"),
    [
        ("2,Is fire hot?,yes,no,A,extra,cells\n", "seed=0", r"q.csv, row 3"),
        ("2,Is fire hot?,yes,no,maybe\n", "seed=0", r"q.csv, row 3: .*maybe"),
        ("1,Is fire hot?,yes,no,A\n", "seed=0", r"q.csv, row 3: the id '1' is also that of row 2"),
        ("", "epoch=1", "Did you mean 'epochs'"),
        ("", "--epoch=1", "Did you mean 'epochs'"),
        ("2,Is fire hot?,yes,no,A\n", "graph=absent.csv", "absent.csv: no such file"),
        ("2,Is fire hot?,yes,no,A\n", "backbone=./absent", "'./absent' cannot be loaded"),
    ],
)
def test_invalid_input_exits_with_the_cause_before_any_run(rows, setting, message):
    Path("q.csv").write_text(VALID_CSV + rows)
    with pytest.raises(SystemExit, match=f"^Error: .*{message}"):
        main(["train", "data=q.csv", "graph=none", setting])
    assert mlflow.search_runs().empty


def test_multiline_mlflow_error_keeps_its_cause(monkeypatch):
    def copy_to_full_disk(**_):
        with limit_file_size(10**6):
            mlflow.artifacts.download_artifacts("source", dst_path="target")

    Path("source").mkdir()
    Path("source/weights").write_bytes(bytes(2 * 10**6))
    monkeypatch.setattr("mvpqa.pipelines.cache.cache", copy_to_full_disk)
    with pytest.raises(SystemExit, match=r"^Error: MLflow failed.*File too large.*$"):
        main(["cache"])


@pytest.mark.slow
def test_user_error_is_one_line_with_no_traceback():
    process = run_mvp("train", "data=csqaa", "--json")
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("Error: data=csqaa is not a file, directory or benchmark.")
    assert "Did you mean csqa?" in process.stderr
    assert process.stderr.count("\n") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "limit"),
    [
        ({"question": "x" * 50 * 10**6}, "the limit is 20,000"),
        ({"choices": ["a"] * 10**6}, "2 to 26 choices"),
    ],
    ids=["characters", "choices"],
)
def test_oversized_input_is_rejected_within_a_memory_limit(row, limit):
    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    Path("q.jsonl").write_text(json.dumps({"question": "Why?", "choices": ["a", "b"], "answer": "A"} | row))
    process = run_mvp(
        "train",
        "data=q.jsonl",
        "graph=none",
        preexec_fn=set_resource_limits,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    assert re.fullmatch(f"Error: .*q.jsonl, row 1: .*{limit}.*\n", process.stderr), process.stderr[-500:]
