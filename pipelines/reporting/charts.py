"""Plots the report's charts as SVG data URIs, which the page embeds."""

import io
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..evaluation.metrics import Accuracy
from ..evaluation.selective import SelectiveAccuracy
from ..inference.answer import Answer

History = Sequence[tuple[int, Mapping[str, float]]]

CURVE_METRICS = "train_loss", "dev_loss", "dev_accuracy"
_MODEL_COLOURS = "#0072b2", "#d55e00"
_BIN_COUNT = 10


@dataclass(frozen=True)
class Calibration:
    """`bins` holds the mean confidence and the accuracy of each non-empty, equal-width confidence bin."""

    bins: list[tuple[float, Accuracy]]

    @classmethod
    def from_answers(cls, answers: Sequence[Answer]) -> Calibration:
        confidence, is_correct = np.array([(max(a.probabilities), a.is_correct) for a in answers]).T
        bin_indices = np.minimum(confidence * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
        masks = (bin_indices == index for index in np.unique(bin_indices))
        return cls([(confidence[m].mean(), Accuracy(is_correct[m].sum(), m.sum(), 0)) for m in masks])

    @property
    def error(self) -> float:
        """Return the expected calibration error."""
        sizes = [accuracy.question_count for _, accuracy in self.bins]
        return float(np.average([abs(mean - accuracy.value) for mean, accuracy in self.bins], weights=sizes))


def plot_calibration(names: Sequence[str], calibrations: Sequence[Calibration]) -> str:
    figure, (axes,) = _create_subplots(1)
    axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=1)
    for name, calibration, colour in zip(names, calibrations, _MODEL_COLOURS, strict=False):
        confidence, accuracy, low, high = np.array([(c, a.value, *a.interval) for c, a in calibration.bins]).T
        axes.vlines(confidence, low, high, color=colour, alpha=0.4)
        axes.plot(confidence, accuracy, marker=".", color=colour, label=name)
    axes.set(xlabel="Probability of the chosen answer", ylabel="Accuracy")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _render_data_uri(figure)


def plot_coverage(names: Sequence[str], results: Sequence[SelectiveAccuracy]) -> str:
    """Plot each model's curve, with a marker where its own abstentions put it."""
    figure, (axes,) = _create_subplots(1)
    for name, result, colour in zip(names, results, _MODEL_COLOURS, strict=False):
        axes.plot(*zip(*result.curve, strict=True), color=colour, label=name)
        if result.accuracy is not None:
            axes.plot(result.coverage, result.accuracy, "o", color=colour)
    axes.set(xlabel="Coverage: questions answered, surest first", ylabel="Accuracy")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _render_data_uri(figure)


def plot_curves(names: Sequence[str], histories: Sequence[History]) -> str | None:
    """Plot the training curves in `histories`, or return None if no step was taken."""
    if not any(step for history in histories for step, _ in history):
        return None
    figure, (accuracy, loss) = _create_subplots(2)
    curves = ("dev_accuracy", accuracy, ".-"), ("dev_loss", loss, ".-"), ("train_loss", loss, ":")
    for name, history, colour in zip(names, histories, _MODEL_COLOURS, strict=False):
        for key, axes, style in curves:
            if points := [(step, metrics[key]) for step, metrics in history if key in metrics]:
                axes.plot(*zip(*points, strict=True), style, color=colour, label=name)
    accuracy.set(xlabel="Step", ylabel="Dev accuracy")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    loss.set(xlabel="Step", ylabel="Loss: dev, and training (dotted)")
    return _render_data_uri(figure)


def _create_subplots(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((4 * count, 3), layout="constrained")
    for index in range(count):
        figure.add_subplot(1, count, index + 1).spines[["top", "right"]].set_visible(False)
    return figure, figure.axes


def _render_data_uri(figure: Figure) -> str:
    accuracy_axes = figure.axes[0]
    accuracy_axes.set_ylim(top=min(accuracy_axes.get_ylim()[1], 1.005))  # No tick is above 100%.
    if len(accuracy_axes.get_legend_handles_labels()[1]) > 1:
        accuracy_axes.legend(frameon=False, fontsize="small")
    figure.savefig(buffer := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"
