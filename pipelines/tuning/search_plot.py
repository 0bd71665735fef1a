"""Plots a search: every trial's curve, and its best accuracy against each searched key."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from optuna.distributions import BaseDistribution, CategoricalDistribution

from .search_log import TrialRecord

_COLOURS = {"best": "#d55e00", "completed": "#0072b2", "pruned": "#999999"}
_COLUMN_COUNT = 3


def plot_search(
    trials: Sequence[TrialRecord], best: TrialRecord, space: Mapping[str, BaseDistribution]
) -> Figure:
    """Plot the finished `trials`, with `best` highlighted and a subplot for each key of `space`."""
    row_count = len(space) // _COLUMN_COUNT + 1
    figure = Figure((4 * _COLUMN_COUNT, 3.2 * row_count), dpi=110, layout="constrained")
    add_subplot = partial(figure.add_subplot, row_count, _COLUMN_COUNT)
    curves = add_subplot(1, xlabel="Percentage of the trial's steps", ylabel="Dev accuracy")
    curves.yaxis.set_major_formatter(PercentFormatter(1))
    labels = ["best" if trial is best else trial.outcome for trial in trials]
    lines = {
        label: curves.plot(*zip(*trial.curve, strict=True), marker=".", color=_COLOURS[label])[0]
        for trial, label in zip(trials, labels, strict=True)
    }
    curves.legend(lines.values(), lines.keys(), frameon=False)
    accuracies = [trial.ranking_key[0] for trial in trials]
    for index, (key, distribution) in enumerate(space.items(), 2):
        axes = add_subplot(index, sharey=curves, xlabel=key, ylabel="Best dev accuracy")
        positions = _configure_x_axis(axes, distribution, [trial.params[key] for trial in trials])
        axes.scatter(positions, accuracies, c=[_COLOURS[label] for label in labels])
    return figure


def _configure_x_axis(axes: Axes, distribution: Any, values: list[Any]) -> list[Any]:
    """Fit the x axis of `axes` to `distribution`, and return the positions of `values` on it."""
    if not isinstance(distribution, CategoricalDistribution):
        axes.set_xscale("log" if distribution.log else "linear")
        return values
    choices = distribution.choices
    labels = [PurePath(str(choice)).name for choice in choices]
    axes.set_xticks(range(len(choices)), labels, parse_math=False)  # A path may contain a dollar sign.
    axes.set_xlim(-0.5, len(choices) - 0.5)
    return [*map(choices.index, values)]
