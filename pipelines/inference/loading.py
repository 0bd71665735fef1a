"""Loads a registered model for a command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ...infra.process import pause_gc
from .download_process import start_download

if TYPE_CHECKING:
    from .predictor import Predictor


def load_model(
    uri: str, *, device: str = "auto", backbone: str | None = None, one_at_a_time: bool | None = True
) -> Predictor:
    """Return the model at the MLflow URI `uri`. `backbone` is another name for the same frozen weights.

    An ensemble's backbones are loaded `one_at_a_time` for a single pass. None selects its stored setting.
    """
    # Once MLflow is imported, a child saves no time, and would miss a call of `set_tracking_uri`.
    download = _download_in_process if "mlflow" in sys.modules else start_download
    with pause_gc(), download(uri) as wait_for_model:
        from .predictor import Predictor

        predictor = Predictor.load(
            wait_for_model(), device=device, backbone=backbone, one_at_a_time=one_at_a_time
        )
    predictor.load_backbones()
    return predictor


@contextmanager
def _download_in_process(uri: str) -> Iterator[Callable[[], Path]]:
    from ...infra.model_registry import download_model

    with download_model(uri) as directory:
        yield lambda: directory
