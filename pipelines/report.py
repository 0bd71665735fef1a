"""`mvp report`: writes a self-contained HTML page about a registered model, or a comparison of two."""

from pathlib import Path

from ..features.data.answers import AnswerFormat
from ..infra.errors import UserError
from ..infra.model_registry import download_model, find_version, get_version_uri
from ..infra.output_files import OutputFile, append_checksum, has_valid_checksum
from ..infra.process import raise_gc_threshold
from ..infra.tracking import read_curves
from .evaluation.questions import load_labelled_questions, parse_slice_columns
from .inference.answer import Answer
from .inference.predictor import Predictor
from .inference.versions import check_same_oracle_setting, load_dev_records
from .records import Reported
from .reporting.charts import CURVE_METRICS
from .reporting.page import ReportData, render_report

_HTML_COMMENT = "<!-- {} -->"


@raise_gc_threshold()
def report(
    *models: str,
    out: str | Path = "report.html",
    data: str | Path | None = None,
    split: str = "dev",
    answer_format: AnswerFormat | None = None,
    slice: str | None = None,
    encoding: str = "auto",
    columns: str = "auto",
    device: str = "auto",
    backbone: str | None = None,
) -> Reported:
    """Write a report on `models` to `out`. Without `data`, `split` or `slice`, it uses logged answers."""
    if len(models) not in (1, 2):
        raise UserError("Give one registered model, such as models:/sample/1, or two to compare")
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"out={out} must end in .html")
    output_file = OutputFile(
        path,
        command="mvp report",
        remedy="give another path as out=",
        is_unmodified_output=lambda content: has_valid_checksum(content, _HTML_COMMENT),
    )
    versions = [*map(find_version, models)]
    check_same_oracle_setting(versions)
    slice_columns = parse_slice_columns(slice)
    uses_logged_answers = not (data or slice_columns) and split == "dev"
    if uses_logged_answers and len({version.tags["fingerprint.dev"] for version in versions}) > 1:
        raise UserError(
            "These models have different dev sets. Give data=NAME or data=FILE to compare them on"
        )

    reports = []
    members = []
    lineages = []
    labelled = None
    for version in versions:
        uri = get_version_uri(version)
        with download_model(uri) as directory:
            predictor = Predictor.load(directory, device=device, backbone=backbone, one_at_a_time=True)
        lineage = predictor.lineage
        if uses_logged_answers:
            answers = [*map(Answer.from_record, load_dev_records(version))]
        else:
            source = data or lineage.data
            labelled = labelled or load_labelled_questions(
                lineage,
                source,
                split,
                answer_format,
                encoding,
                slice_columns,
                columns,
                [member.recipe for member in predictor.members],
            )
            answers = predictor.predict(labelled.questions)
        reports.append(ReportData(uri, answers, read_curves(version.run_id or "", CURVE_METRICS)))
        members += predictor.members
        lineages.append(lineage)
    page = render_report(
        reports, members, lineages[0], labelled and f"{labelled.name}, {labelled.split}", slice_columns
    )
    output_file.write(append_checksum(page.encode(), _HTML_COMMENT))
    accuracies = [report.get_accuracy().value for report in reports]
    return {"file": str(path), "models": [report.uri for report in reports], "accuracies": accuracies}
