"""Exposes a `Predictor` through MLflow's pyfunc interface. Stored models import this module by name."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.environment_variables import MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import TEMPORARILY_UNAVAILABLE
from mlflow.pyfunc.model import PythonModel

from ..features.data.questions import Question
from ..infra.process import configure_imports
from ..infra.settings import get_online_store
from ..models.errors import ModelError
from .inference.batching import BATCH_SECONDS, DynamicBatcher, OverloadedError, RequestTooLargeError
from .inference.predictor import Predictor
from .inference.scoring_server import install_request_handler, is_scoring_server
from .inference.serving_requests import INPUT_EXAMPLE, make_request_error, parse_questions
from .records import Prediction


class AnswererModel(PythonModel):
    _skip_type_hint_validation = True  # `parse_questions` checks the types, so MLflow needs no hints.

    def load_context(self, context: Any) -> None:
        (directory,) = context.artifacts.values()
        options = {key.removeprefix("serving_"): value for key, value in context.model_config.items()}
        self.predictor = Predictor.load(Path(directory), online=bool(get_online_store()), **options)
        self.predictor.load_backbones()
        # Splitting a request would load the backbones again for each part.
        batch_seconds = math.inf if self.predictor.reloads_backbones else BATCH_SECONDS
        self.batcher = DynamicBatcher(self.predictor.predict, batch_seconds)
        if is_scoring_server():
            configure_imports()
            install_request_handler(self.answer_questions)
            self.answer_questions(parse_questions(INPUT_EXAMPLE))  # The first answer builds the indexes.
            self.batcher.timeout_seconds = MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT.get()

    # MLflow would turn type hints on `model_input` into a second signature.
    def predict(self, context, model_input, params=None) -> Any:  # noqa: ANN001
        return pd.DataFrame(self.answer_questions(parse_questions(model_input)))

    def answer_questions(self, questions: Sequence[Question]) -> list[Prediction]:
        try:
            answers = self.batcher.process(questions, self.predictor.estimate_token_counts(questions))
        except (ModelError, RequestTooLargeError) as error:
            raise make_request_error(str(error)) from error
        except OverloadedError as error:
            raise MlflowException(str(error), TEMPORARILY_UNAVAILABLE) from error
        return [answer.to_json() for answer in answers]
