"""A study's rows and columns of recipe settings, with the paper's results. See docs/studies.md."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ...infra.errors import UserError
from .recipe import Recipe
from .settings import NonEmptyText, Settings, check_keys, read_yaml, require_pattern

STUDY_DIRECTORY = Path(__file__).parent / "studies"
RULE_ROW = "rule"
BASELINE_ROW = "no-knowledge"
_CONTROL_SETTINGS = {"model": "mvp", "start_from": "none"}
_HEAD_ONLY_SETTINGS = {"prefix_length": 0, "epochs": 0, "head": "fitted"}
# Every study ends with these rows.
CONTROL_ROWS: dict[str, dict[str, Any]] = {
    BASELINE_ROW: _CONTROL_SETTINGS
    | {
        "title": "Control: no knowledge",
        "views": "none",
        "path_scorer": False,
        "view_features": "none",
        "facts": 0,
    },
    "head-only": _CONTROL_SETTINGS | {"title": "Control: the head alone"} | _HEAD_ONLY_SETTINGS,
    RULE_ROW: _CONTROL_SETTINGS | {"title": "Control: a rule, with no language model"},
}
# Only for these keys does an override replace a row's or column's value. Others would void the comparison.
_PRIORITY_KEYS = ("recipe", "backbone", "data", "graph", "split")

Split = Literal["dev", "test"]


class StudyFile(Settings):
    title: NonEmptyText
    note: str = ""
    settings: dict[str, Any] = Field(default_factory=dict)
    rows: dict[str, dict[str, Any]]
    columns: dict[str, dict[str, Any]] = Field(min_length=1)
    paper: dict[str, dict[str, float]] = Field(default_factory=dict)
    curves: bool = False


class _StudyOptions(Settings):
    seeds: Annotated[str, require_pattern(r"[1-9]\d*(, ?[1-9]\d*)*", "a count, or a list such as 3,1")] = "3"
    rows: NonEmptyText = "all"
    columns: NonEmptyText = "all"
    dry_run: bool = False


class _CellOptions(Settings):
    recipe: NonEmptyText = "roberta-large"
    split: Split = "dev"
    slice: NonEmptyText = "all"


@dataclass(frozen=True)
class StudyCell:
    row: str
    column: str
    split: Split
    slice: str
    recipes: list[Recipe]  # One for each seed and data set. A seed's questions are pooled.
    paper_accuracy: float | None
    is_selected: bool


@dataclass(frozen=True)
class StudyGrid:
    name: str
    file: StudyFile
    row_titles: dict[str, str]
    column_titles: dict[str, str]
    cells: list[StudyCell]
    overrides: dict[str, Any]


def list_shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(STUDY_DIRECTORY.glob("*.yaml"))}


def load_grid(
    study: str | Path, arguments: Mapping[str, Any], load_recipe: Callable[..., Recipe]
) -> StudyGrid:
    """Return the grid of `study`. `load_recipe` resolves each cell's recipe, which may need the registry."""
    shipped_paths = list_shipped_studies()
    path = shipped_paths.get(str(study), Path(study).expanduser())
    if not path.is_file():
        raise UserError(f"{study} is no file and no shipped study. Choose from: {', '.join(shipped_paths)}")
    file = StudyFile.from_mapping(read_yaml(path))
    cell_keys = [*Recipe.model_fields, *_CellOptions.model_fields]
    check_keys(arguments, [*cell_keys, *_StudyOptions.model_fields])
    overrides = {key: arguments[key] for key in arguments if key in cell_keys}
    # `columns` selects the study's columns, unless it is a recipe's ROLE:COLUMN mapping.
    if ":" not in str(overrides.get("columns")):
        overrides.pop("columns", None)
    options = _StudyOptions.from_mapping({key: arguments[key] for key in arguments if key not in overrides})
    rows = file.rows | CONTROL_ROWS
    for settings in (file.settings, *rows.values(), *file.columns.values()):
        check_keys(settings, [*cell_keys, "title"], f"{path}: ")
    selected_rows = _select_names(options.rows, rows)
    selected_columns = _select_names(options.columns, file.columns)
    counts = [*map(int, options.seeds.split(","))]
    if len(counts) not in (1, len(selected_columns)):
        raise UserError(f"seeds={options.seeds} must be one count, or one for each of {selected_columns}")
    seed_counts = dict(zip(selected_columns, counts, strict=False))
    max_size = load_recipe(train_size=overrides.get("train_size", "all")).train_size

    cells = []
    for column, row in product(file.columns, rows):
        cell_settings = file.columns[column] | rows[row]
        settings = {"name": f"study-{path.stem}"} | file.settings | overrides | cell_settings
        settings |= {key: overrides[key] for key in _PRIORITY_KEYS if key in overrides}
        settings.pop("title", None)
        cell = _CellOptions.pop_from(settings)
        recipes = []
        for data_settings in _expand_data_sets(settings):
            recipe = load_recipe(cell.recipe, **data_settings)
            recipes += _expand_seeds(recipe, seed_counts.get(column, max(counts)), max_size)
        # The paper's result applies only to the study's original split and data.
        is_comparable = cell.split == (file.settings | cell_settings).get("split", "dev")
        paper = file.paper.get(row, {}).get(column) if is_comparable and "data" not in overrides else None
        is_selected = row in selected_rows and column in selected_columns and not options.dry_run
        cells.append(StudyCell(row, column, cell.split, cell.slice, recipes, paper, is_selected))
    return StudyGrid(path.stem, file, _get_titles(rows), _get_titles(file.columns), cells, overrides)


def _expand_data_sets(settings: dict[str, Any]) -> list[dict[str, Any]]:
    data_sets = settings["data"] if isinstance(settings.get("data"), list) else []
    return [settings | {"data": data} for data in data_sets] or [settings]


def _expand_seeds(recipe: Recipe, seed_count: int, max_size: int | str) -> list[Recipe]:
    train_size = min((size for size in (recipe.train_size, max_size) if isinstance(size, int)), default="all")
    seeds = range(recipe.seed, recipe.seed + seed_count)
    return [recipe.model_copy(update={"train_size": train_size, "seed": seed}) for seed in seeds]


def _get_titles(axis: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    return {name: str(settings.get("title", name)) for name, settings in axis.items()}


def _select_names(selection: str, axis: Mapping[str, Any]) -> list[str]:
    names = list(axis) if selection == "all" else [name.strip() for name in selection.split(",")]
    if unknown_names := [name for name in names if name not in axis]:
        raise UserError(f"This study has no {unknown_names[0]!r}. Choose from: {', '.join(axis)}")
    return names
