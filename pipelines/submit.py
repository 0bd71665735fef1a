"""`mvp submit`: writes and checks a leaderboard's file, and logs it with its lineage. It scores nothing."""

import hashlib
from pathlib import Path

import mlflow

from ..features.data.benchmarks import BENCHMARKS
from ..features.data.datasets import load_dataset
from ..features.data.leaderboards import LEADERBOARDS
from ..features.data.questions import Question
from ..features.data.readers import read_unlabelled_questions
from ..infra.console import get_logger
from ..infra.errors import UserError
from ..infra.files import compute_fingerprint
from ..infra.model_registry import find_version, get_version_uri
from ..infra.output_files import OutputFile
from ..infra.process import raise_gc_threshold
from ..infra.tracking import start_run
from .inference.lineage import ORACLE_NOTE
from .inference.loading import load_model
from .records import Submitted

logger = get_logger(__name__)


@raise_gc_threshold()
def submit(
    model: str,
    *,
    data: str | None = None,
    out: str | Path | None = None,
    split: str = "test",
    questions: str | Path | None = None,
    encoding: str = "auto",
    columns: str = "auto",
    device: str = "auto",
    backbone: str | None = None,
) -> Submitted:
    """Write the answers of `model` to `split`, or to the file `questions`, for the leaderboard of `data`."""
    version = find_version(model)
    uri = get_version_uri(version)
    data = data or version.tags["data"]
    if not (leaderboard := LEADERBOARDS.get(data)):
        raise UserError(f"{data} has no leaderboard. Give data= one of {', '.join(LEADERBOARDS)}")
    is_oracle = version.tags["oracle"] == "true"
    if is_oracle != BENCHMARKS[data].is_oracle:
        raise UserError(
            "A model that was trained on obqa-oracle is submitted with data=obqa-oracle, and no other is"
        )
    path = Path(out or f"predictions.{leaderboard.file_format}").expanduser().absolute()
    if questions and path.exists() and path.samefile(questions):
        raise UserError(f"out={out} is the questions themselves. Name another file for the answers")
    if questions:
        inputs = read_unlabelled_questions(
            Path(questions), gold_fact=is_oracle, encoding=encoding, columns=columns
        )
    else:
        inputs = _load_split(data, split)
    leaderboard.check_questions(inputs)
    output_file = OutputFile(
        path,
        command="mvp submit",
        remedy="give another path as out=",
        is_unmodified_output=lambda content: _is_logged_submission(path.name, content),
    )

    predictor = load_model(uri, device=device, backbone=backbone)
    source = str(questions) if questions else split
    params = {"submitted.model": uri, "submitted.data": data, "submitted.questions": source}
    fingerprint = compute_fingerprint([(question.id, question.stem, question.choices) for question in inputs])
    tags = {f"model.{key}": value for key, value in version.tags.items() if not key.startswith("promotion")}
    tags |= {"model.run_id": version.run_id, "fingerprint.questions": fingerprint}
    tags |= {"oracle": version.tags["oracle"]} | predictor.device_tags
    with start_run(f"submit {data}", params, tags) as run_id:
        answers = [answer.index for answer in predictor.predict(inputs)]
        submission = leaderboard.format_submission(inputs, answers)
        leaderboard.check_submission(submission, inputs)
        output_file.write(submission.encode())
        digest = hashlib.sha256(submission.encode()).hexdigest()
        mlflow.log_artifact(str(path))
        mlflow.set_tag("sha256", digest)
    if is_oracle:
        logger.info(ORACLE_NOTE)
    return Submitted(
        run_id=run_id,
        model_uri=uri,
        data=data,
        file=str(path),
        questions=len(inputs),
        sha256=digest,
        oracle=is_oracle,
    )


def _is_logged_submission(file_name: str, content: bytes) -> bool:
    """Return whether a run logged `content` as `file_name`. The format also fits a file of gold labels."""
    query = f"tags.sha256 = '{hashlib.sha256(content).hexdigest()}'"
    runs = mlflow.search_runs(filter_string=query, search_all_experiments=True, output_format="list")
    client = mlflow.MlflowClient()
    artifacts = (artifact for run in runs for artifact in client.list_artifacts(run.info.run_id))
    return any(artifact.path == file_name for artifact in artifacts)


def _load_split(data: str, split: str) -> list[Question]:
    if split not in ("dev", "test"):
        raise UserError(f"split={split} is not allowed: it should be dev or test")
    if not (questions := getattr(load_dataset(data), split)):
        raise UserError(
            f"The official files of {data} have no test set. Give its leaderboard's as questions=FILE"
        )
    return questions
