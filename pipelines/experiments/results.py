"""Collects each cell's outcomes: from its runs' predictions, or from the rule that needs no model."""

from collections.abc import Mapping
from itertools import compress

from ...features.data.duplicates import group_duplicates
from ...features.data.questions import Question
from ...features.retrieval.retriever import Retriever
from ...features.retrieval.slices import slice_by_wording
from ...features.text.analyzer import split_words
from ...infra.errors import UserError
from ..config.recipe import Recipe
from ..config.study_grid import StudyCell
from ..featurization.builder import build_retriever, load_recipe_graph
from ..featurization.selection import select_dataset
from ..inference.answer import Answer
from ..inference.versions import load_records
from .runs import StudyRuns, fingerprint_recipe
from .table import CellResult


def collect_run_results(cell: StudyCell, runs: StudyRuns) -> CellResult:
    result = CellResult(cell)
    outcomes = {}
    for recipe in cell.recipes:
        result.error = result.error or runs.errors.get(fingerprint_recipe(recipe), "")
        if (run := runs.find_run(recipe)) and (records := load_records(run.info.run_id, cell.split)):
            outcomes[recipe] = [(a.question, a.is_correct) for a in map(Answer.from_record, records)]
            result.run_ids[recipe.seed] = run.info.run_id
            result.is_oracle |= run.data.tags["oracle"] == "true"
    return _add_outcomes(result, outcomes)


def evaluate_rule(cell: StudyCell) -> CellResult:
    """Score the rule baseline if `cell` is selected. It is fast and has no run, so it is recomputed."""
    outcomes = {}
    try:
        for recipe in cell.recipes if cell.is_selected else ():
            dataset = select_dataset(recipe).selected
            questions = dataset.get_labelled_split(cell.split)
            answers = predict_by_rule(build_retriever(recipe, dataset), questions, recipe.m)
            outcomes[recipe] = [(q, q.is_correct(a)) for q, a in zip(questions, answers, strict=True)]
    except UserError as error:
        return CellResult(cell, error=str(error))
    return _add_outcomes(CellResult(cell), outcomes)


def _add_outcomes(result: CellResult, outcomes: Mapping[Recipe, list[tuple[Question, bool]]]) -> CellResult:
    """Add to `result` the `outcomes` of each seed that has run on all of the cell's data sets."""
    cell = result.cell
    unfinished_seeds = {recipe.seed for recipe in cell.recipes if recipe not in outcomes}
    questions_by_seed: dict[int, list[Question]] = {}
    for recipe in (recipe for recipe in cell.recipes if recipe.seed not in unfinished_seeds):
        questions, is_correct = zip(*outcomes[recipe], strict=True)
        if cell.slice != "all":
            masks = {s.name: s.mask for s in slice_by_wording(questions, load_recipe_graph(recipe))}
            if cell.slice not in masks:
                return CellResult(cell, error=f"slice={cell.slice} is none of: {', '.join(masks)}")
            is_correct = [*compress(is_correct, masks[cell.slice])]
            questions = [*compress(questions, masks[cell.slice])]
        if is_correct:
            result.outcomes.setdefault(recipe.seed, []).extend(is_correct)
            questions_by_seed.setdefault(recipe.seed, []).extend(questions)
    result.duplicate_groups = group_duplicates(next(iter(questions_by_seed.values()), []))
    if not (unfinished_seeds or result.outcomes):
        result.error = f"No question is in the slice {cell.slice}"
    return result


def predict_by_rule(retriever: Retriever, questions: list[Question], m: int) -> list[int]:
    """Return the index of the first best choice of each of `questions`.

    A choice ranks by whether an edge connects it to the stem, and then by whether it differs from the
    answers of all its `m` neighbours.
    """
    connections = retriever.find_connected_choices(questions)
    neighbour_answers = retriever.find_neighbour_answers(questions, m)
    indices = []
    for question, is_connected, answers in zip(questions, connections, neighbour_answers, strict=True):
        pairs = zip(question.choices, answers, strict=True)
        is_novel = [split_words(choice) not in map(split_words, texts) for choice, texts in pairs]
        ranking_keys = list(zip(is_connected, is_novel, strict=True))
        indices.append(ranking_keys.index(max(ranking_keys)))
    return indices
