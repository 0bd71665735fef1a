"""Formats a study's results as records and as a Markdown table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ..config.study_grid import BASELINE_ROW, StudyCell, StudyGrid
from ..evaluation.metrics import Accuracy, compute_mean_gain, get_design_effect
from ..inference.lineage import ORACLE_NOTE

_HEADER = "Ours", "Each seed", "Gain over no knowledge", "The paper's"
_LEGEND = (
    "In percent, as the mean over seeds. Brackets hold 95% intervals over the questions, paired for a gain."
)


@dataclass
class CellResult:
    """The results of `cell`. `outcomes` maps each finished seed to whether each answer was correct."""

    cell: StudyCell
    outcomes: dict[int, list[bool]] = field(default_factory=dict)
    run_ids: dict[int, str] = field(default_factory=dict)
    error: str = ""
    is_oracle: bool = False
    duplicate_groups: list[int] = field(default_factory=list)  # One index for each question.

    @property
    def accuracy(self) -> Accuracy:
        """Return the mean accuracy over the seeds."""
        correct_count = fmean(map(sum, self.outcomes.values()))
        question_count = len(next(iter(self.outcomes.values())))
        return Accuracy(correct_count, question_count, 0, get_design_effect(self.duplicate_groups))

    def compute_gain(self, other: CellResult) -> list[float] | None:
        """Return the gain over `other` and its interval's bounds, on the seeds that both have."""
        seeds = sorted(self.outcomes.keys() & other.outcomes.keys())
        if other is self or not seeds or other.accuracy.question_count != self.accuracy.question_count:
            return None
        outcomes = [self.outcomes[seed] for seed in seeds]
        return compute_mean_gain(outcomes, [other.outcomes[seed] for seed in seeds], self.duplicate_groups)

    def to_record(self, baseline: CellResult) -> dict[str, Any]:
        gain = self.compute_gain(baseline)
        return {
            "row": self.cell.row,
            "column": self.cell.column,
            "split": self.cell.split,
            "accuracy": self.accuracy.value if self.outcomes else None,
            "interval": list(self.accuracy.interval) if self.outcomes else None,
            "seeds": [
                {"seed": seed, "accuracy": fmean(outcomes), "run_id": self.run_ids.get(seed)}
                for seed, outcomes in self.outcomes.items()
            ],
            "gain": gain and gain[0],
            "gain_interval": gain and gain[1:],
            "paper": self.cell.paper_accuracy and self.cell.paper_accuracy / 100,
            "oracle": self.is_oracle,
            "error": self.error,
        }


def build_cell_records(results: Sequence[CellResult]) -> list[dict[str, Any]]:
    baselines = {result.cell.column: result for result in results if result.cell.row == BASELINE_ROW}
    return [result.to_record(baselines[result.cell.column]) for result in results]


def format_table(grid: StudyGrid, cell_records: Sequence[dict[str, Any]]) -> str:
    paragraphs = [f"# {_escape_markdown(grid.file.title)}"]
    if grid.file.note:
        paragraphs.append(_escape_markdown(grid.file.note))
    if overrides := ", ".join(f"{key}={value}" for key, value in grid.overrides.items()):
        paragraphs.append(f"Our cells have {_escape_markdown(overrides)}. The paper's do not.")
    for column, title in grid.column_titles.items():
        records = [record for record in cell_records if record["column"] == column]
        header = f"| {_escape_markdown(title)}, {records[0]['split']} | {' | '.join(_HEADER)} |"
        rows = [_format_row(grid.row_titles[record["row"]], record) for record in records]
        paragraphs.append("\n".join([header, "|---" * 5 + "|", *rows]))
        if any(record["oracle"] for record in records):
            paragraphs.append(ORACLE_NOTE)
    errors = dict.fromkeys(record["error"] for record in cell_records if record["error"])
    paragraphs += [_LEGEND, *(f"Failed: {_escape_markdown(error)}" for error in errors)]
    return "\n\n".join(paragraphs) + "\n"


def _format_row(title: str, record: dict[str, Any]) -> str:
    status = "failed" if record["error"] else "not run"
    cells = [
        _escape_markdown(title),
        _format_estimate(record["accuracy"], record["interval"]) if record["seeds"] else status,
        ", ".join(f"{100 * seed['accuracy']:.1f}" for seed in record["seeds"]),
        _format_estimate(record["gain"], record["gain_interval"], "+") if record["gain_interval"] else "",
        f"{100 * record['paper']:.2f}" if record["paper"] else "",
    ]
    return f"| {' | '.join(cells)} |"


def _format_estimate(value: float, interval: list[float], sign: str = "") -> str:
    return "{} ({} to {})".format(*(f"{100 * number:{sign}.1f}" for number in (value, *interval)))


def _escape_markdown(text: str) -> str:
    """Return `text` on one line with its markup escaped. An underscore inside a word is not markup."""
    return re.sub(r"([\\`*|<>\[\]]|\b_|_\b)", r"\\\1", " ".join(text.split()))
