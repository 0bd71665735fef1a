import pytest

from mvpqa.pipelines.config.study_grid import list_shipped_studies, load_grid
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe


def test_overrides_limit_the_grid_but_do_not_replace_row_settings():
    grid = load_grid(
        "low-resource", {"train_size": "500", "backbone": "other", "epochs": 7, "seed": 5}, load_recipe
    )
    cells = {(cell.row, cell.column): cell.recipes for cell in grid.cells}
    train_sizes = [cells["mvp", column][0].train_size for column in grid.column_titles]
    assert train_sizes == [425, 500, 500, 298, 498, 500]
    assert {recipe.backbone for recipes in cells.values() for recipe in recipes} == {"other"}
    assert [(recipe.seed, recipe.epochs) for recipe in cells["mvp", "csqa-425"]] == [(5, 7), (6, 7), (7, 7)]
    assert cells["head-only", "csqa-425"][0].epochs == 0
    grid = load_grid(
        "low-resource", {"columns": "obqa-298,csqa-425", "seeds": "2,1", "rows": "mvp"}, load_recipe
    )
    assert {cell.column: len(cell.recipes) for cell in grid.cells if cell.is_selected} == {
        "obqa-298": 2,
        "csqa-425": 1,
    }


@pytest.mark.parametrize("name", list_shipped_studies())
def test_every_published_figure_has_a_cell(name):
    grid = load_grid(name, {}, load_recipe)
    assert sum(cell.paper_accuracy is not None for cell in grid.cells) == sum(
        map(len, grid.file.paper.values())
    )


def test_column_mapping_is_a_recipe_setting_and_selects_no_column():
    grid = load_grid("low-resource", {"columns": "question:Item"}, load_recipe)
    assert all(cell.is_selected for cell in grid.cells if cell.row == "mvp")
    assert {recipe.columns for cell in grid.cells for recipe in cell.recipes} == {"question:Item"}
