"""Loads the labelled questions that a registered model is scored on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...features.data.answers import AnswerFormat
from ...features.data.datasets import load_dataset
from ...features.data.questions import Question
from ...features.data.readers import read_questions
from ...infra.errors import UserError
from ..config.recipe import Recipe
from ..inference.lineage import ModelLineage


class LabelledQuestions(NamedTuple):
    questions: list[Question]
    data: str
    name: str
    split: str
    answer_format: AnswerFormat
    is_oracle: bool
    encoding: str


def parse_slice_columns(columns: str | None) -> list[str]:
    """Return the column names, as the readers normalise them, in the comma-separated `columns`."""
    return [*dict.fromkeys(name.strip().lower() for name in (columns or "").split(",") if name.strip())]


def load_labelled_questions(
    lineage: ModelLineage,
    data: str | Path,
    split: str,
    answer_format: AnswerFormat | None = None,
    encoding: str = "auto",
    slice_columns: Sequence[str] = (),
    columns: str = "auto",
    member_recipes: Sequence[Recipe] = (),
) -> LabelledQuestions:
    """Return `split` of `data`, or all of it if it is a file that the model of `lineage` did not split.

    The data of one of `member_recipes` is read with that recipe's `columns`, unless others are given.
    """
    if split not in ("train", "dev", "test"):
        raise UserError(f"split={split} is not allowed: it should be train, dev or test")
    settings = {"data": data, "answer_format": answer_format or lineage.answer_format}
    recipe = Recipe.from_mapping(settings).fill_defaults()
    answer_format = recipe.answer_format
    is_training_data = recipe.data == lineage.data
    if is_training_data and encoding == "auto":
        encoding = lineage.encoding
    if columns == "auto":
        columns = next((member.columns for member in member_recipes if member.data == recipe.data), columns)
    path = Path(recipe.data)
    if path.is_file() and (not is_training_data or lineage.is_dev_only):
        split = "all"
        is_oracle = lineage.is_oracle
        questions = read_questions(
            path,
            answer_format=answer_format,
            gold_fact=is_oracle,
            require_answers=True,
            encoding=encoding,
            columns=columns,
            kept_columns=slice_columns,
        )
    else:
        dataset = load_dataset(
            recipe.data,
            answer_format=answer_format,
            encoding=encoding,
            columns=columns,
            kept_columns=slice_columns,
        )
        questions = dataset.get_labelled_split(split)
        is_oracle = dataset.is_oracle
        if is_training_data and split == "dev" and lineage.has_legacy_hashes("dev"):
            # Format 1 split a file by other rules, so today's dev set may hold its training questions.
            questions = lineage.find_overlap("dev", dataset.unsplit_questions) or questions
    for column in slice_columns:
        if not any(column in (question.cells or ()) for question in questions):
            raise UserError(f"slice={column} names no column of the questions in {data}")
    return LabelledQuestions(questions, recipe.data, recipe.name, split, answer_format, is_oracle, encoding)
