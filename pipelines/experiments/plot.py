"""Plots a study: our accuracies beside the paper's for each column, and optionally training curves."""

from collections.abc import Sequence
from math import ceil
from textwrap import fill

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...infra.tracking import read_curves
from ..config.study_grid import CONTROL_ROWS, StudyGrid
from .table import CellResult

_COLOURS = {"ours": "#0072b2", "paper": "#d55e00", "control": "#777777"}
_CURVE_LABELS = {"train_loss": "Training loss", "dev_loss": "Dev loss", "dev_accuracy": "Dev accuracy"}
_MAX_COLUMN_COUNT = 3


@rc_context({"text.parse_math": False})  # A user's title may contain a dollar sign.
def plot_study(grid: StudyGrid, results: Sequence[CellResult]) -> Figure:
    curve_names = list(_CURVE_LABELS) if grid.file.curves else []
    subplot_count = len(grid.column_titles) * (1 + len(curve_names))
    column_count = 1 + len(curve_names) if curve_names else min(subplot_count, _MAX_COLUMN_COUNT)
    row_count = ceil(subplot_count / column_count)
    size = 7 * column_count, (1.7 + 0.3 * len(grid.row_titles)) * row_count
    figure = Figure(size, dpi=100, layout="constrained")
    figure.suptitle(grid.file.title)
    subplots = (figure.add_subplot(row_count, column_count, index + 1) for index in range(subplot_count))
    for column, title in grid.column_titles.items():
        column_results = [result for result in results if result.cell.column == column]
        _plot_accuracies(axes := next(subplots), grid, column_results)
        axes.set_title(fill(f"{title}, {column_results[0].cell.split}", 36), fontsize="medium")
        for name in curve_names:
            _plot_curves(next(subplots), grid, column_results, name)
    return figure


def _plot_accuracies(axes: Axes, grid: StudyGrid, results: Sequence[CellResult]) -> None:
    handles = {}
    for index, result in enumerate(results):
        if result.outcomes:
            colour = _COLOURS["control" if result.cell.row in CONTROL_ROWS else "ours"]
            axes.hlines(index, *result.accuracy.interval, color=colour)
            handles.setdefault("Ours", axes.scatter(result.accuracy.value, index, color=colour))
        if percent := result.cell.paper_accuracy:
            handles["The paper's"] = axes.scatter(percent / 100, index, color=_COLOURS["paper"], marker="D")
    labels = [grid.row_titles[result.cell.row] + " (not run)" * (not result.outcomes) for result in results]
    axes.set_yticks(range(len(results)), labels)
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if handles:
        axes.legend(handles.values(), handles.keys(), fontsize="small")


def _plot_curves(axes: Axes, grid: StudyGrid, results: Sequence[CellResult], name: str) -> None:
    """Plot the metric `name` for the first seed of each of `results`, except the controls."""
    axes.set(xlabel="Step", ylabel=_CURVE_LABELS[name])
    for result in results:
        if result.run_ids and result.cell.row in grid.file.rows:
            history = read_curves(next(iter(result.run_ids.values())), [name])
            values = [metrics[name] for _, metrics in history]
            steps = [step for step, _ in history]
            axes.plot(steps, values, marker=".", label=grid.row_titles[result.cell.row])
            axes.legend(fontsize="small")
