"""No command replaces or deletes content that it did not write."""

import json
import shutil
from pathlib import Path

import mlflow
import pytest

from mvpqa.features.store.feast_repository import get_repository_path, write_repository
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.cache import cache
from mvpqa.pipelines.inference.predictor import Predictor
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.preparation.shard_storage import open_shard_cache
from mvpqa.pipelines.report import report
from mvpqa.pipelines.submit import submit
from tests.pipelines.support import LEGACY_OUTPUTS

QUESTIONS_PATH = LEGACY_OUTPUTS / "questions.jsonl"


@pytest.mark.slow
def test_commands_overwrite_only_their_unmodified_output(trained_model, tmp_path, mvp_home, monkeypatch):
    uri = trained_model["model_uri"]
    commands = {
        Path("answers.csv"): lambda **options: predict(uri, QUESTIONS_PATH, out="answers.csv", **options),
        Path("predictions.lst"): lambda **options: submit(
            uri, data="siqa", questions=QUESTIONS_PATH, **options
        ),
        Path("report.html"): lambda **options: report(uri, **options),
    }
    user_content = b"1\n2\n3\n"  # Gold labels, which are a valid submission too.
    for path, run_command in commands.items():
        run_command()
        inode = path.stat().st_ino
        shutil.rmtree(mvp_home)
        run_command()
        assert path.stat().st_ino != inode
        output = path.read_bytes()
        for content in (user_content, output + b"A note\n", output.replace(b"\n", b",x\n", 1), output[:-2]):
            path.write_bytes(content)
            # Loading a model on this device would raise another error.
            with pytest.raises(UserError, match=f"{path} is not overwritten"):
                run_command(device="no such device")
            assert path.read_bytes() == content
        path.write_bytes(output)

    # The record in MVP_HOME suffices without the run, and for other questions.
    commands[Path("predictions.lst")]()
    commands[Path("answers.csv")]()
    for run in mlflow.search_runs(filter_string="tags.sha256 != ''", output_format="list"):
        mlflow.delete_run(run.info.run_id)
    Path("other.jsonl").write_text(json.dumps({"question": "Why?", "choices": ["a", "b", "c"]}))
    with monkeypatch.context() as context:
        context.chdir(mvp_home)
        predict(uri, tmp_path / "other.jsonl", out=tmp_path / "answers.csv")
        submit(uri, data="siqa", questions=tmp_path / "other.jsonl", out=tmp_path / "predictions.lst")
    assert len(Path("answers.csv").read_bytes().splitlines()) == 2
    assert len(Path("predictions.lst").read_bytes().splitlines()) == 1

    load_predictor = Predictor.load
    for path, run_command in commands.items():

        def create_file_and_load(*arguments, path=path, **options):
            path.write_bytes(user_content)
            return load_predictor(*arguments, **options)

        path.unlink()
        monkeypatch.setattr(Predictor, "load", create_file_and_load)
        with pytest.raises(UserError, match=f"{path} is not overwritten"):
            run_command()
        assert path.read_bytes() == user_content


@pytest.mark.parametrize("name", ["feature_store.yaml", "definitions.py"])
def test_user_written_feast_repository_is_preserved(name):
    get_repository_path().mkdir(parents=True)
    (get_repository_path() / name).write_text("project: mine\n")
    with pytest.raises(UserError, match=f"{name} is not overwritten.*MVP_HOME"):
        write_repository()
    assert [path.read_text() for path in get_repository_path().iterdir()] == ["project: mine\n"]


@pytest.mark.parametrize("name", ["feature_store.yaml", "definitions.py"])
def test_generated_feast_repository_is_updated_unless_it_was_edited(name, mvp_home):
    path = get_repository_path() / name
    get_repository_path().mkdir(parents=True)
    for content in ((LEGACY_OUTPUTS / f"{name}.txt").read_bytes(), None):
        content = content or path.read_bytes()
        path.write_bytes(content + b"# A note\n")
        with pytest.raises(UserError, match="not overwritten"):
            write_repository()
        path.write_bytes(content)
        write_repository()
        assert str(mvp_home) in (get_repository_path() / "feature_store.yaml").read_text()
        shutil.rmtree(mvp_home / "checksums")


def test_clearing_and_eviction_delete_only_shards():
    shard_cache = open_shard_cache()
    user_file = shard_cache.directory / "united.states"
    user_file.write_text("Ohio")
    shard_cache.get_shard_path("0123456789abcdef" * 2).write_text("states")
    assert (cache()["shards"], cache(clear=True)["shards"]) == (1, 0)
    shard_cache.capacity = 4
    assert shard_cache.evict_shards(4, set())
    assert list(shard_cache.directory.glob("*.states")) == [user_file]
