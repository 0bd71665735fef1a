"""Adapts MLflow's scoring server, which has no option or extension point for what a request needs here.

Its parsers go through pandas, which turns a CSV's `007` into 7 and `NA` into a null, and casts integer ids
to float64 if one is missing. They precede the signature and the model.
"""

import asyncio
import json
import re
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any

from mlflow.exceptions import MlflowException

from ...features.data.questions import Question
from ...infra.console import get_logger
from ..records import Prediction
from .serving_requests import make_request_error, parse_csv_request, parse_json_request

logger = get_logger(__name__)

_PARSERS = {"application/json": parse_json_request, "text/csv": parse_csv_request}
_UTF8_PARAMETER = re.compile(r"\s*;\s*charset=utf-8", re.IGNORECASE)
# A request holds a thread while it waits for its batch. asyncio's default is the number of cores plus four.
_MAX_CONCURRENT_REQUESTS = 256


def is_scoring_server() -> bool:
    """Return whether this process is MLflow's scoring server, which serves one model."""
    return "mlflow.pyfunc.scoring_server.app" in sys.modules


def install_request_handler(answer_questions: Callable[[Sequence[Question]], list[Prediction]]) -> None:
    """Route this server's JSON and CSV requests to `answer_questions`. MLflow handles the other types."""
    from mlflow.pyfunc import scoring_server

    handle_in_mlflow = scoring_server.invocations

    def handle_request(body: bytes, content_type: str | None, *arguments: Any) -> Any:
        content_type = _UTF8_PARAMETER.sub("", content_type or "").strip()
        if not (parse_request := _PARSERS.get(content_type)):
            return handle_in_mlflow(body, content_type, *arguments)
        try:
            predictions = answer_questions(parse_request(body))
        except MlflowException:
            raise
        except Exception as error:  # MLflow's handler gives these a 400 too.
            logger.error("A request failed", exc_info=error)
            raise make_request_error(f"This request caused an unexpected {type(error).__name__}") from error
        response = json.dumps({"predictions": predictions})
        return scoring_server.InvocationsResponse(response, 200, "application/json")

    scoring_server.invocations = handle_request  # pyright: ignore[reportAttributeAccessIssue]
    _enlarge_thread_pool(scoring_server)


def _enlarge_thread_pool(scoring_server: Any) -> None:
    """Set the event loop's executor from the endpoint, since uvicorn loads a model before it has a loop."""
    executor = ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS)
    decorate_in_mlflow = scoring_server._async_catch_mlflow_exception

    def decorate_endpoint(endpoint: Callable[..., Any]) -> Any:
        @wraps(endpoint)
        async def call_endpoint(*args: Any, **kwargs: Any) -> Any:
            asyncio.get_running_loop().set_default_executor(executor)
            return await endpoint(*args, **kwargs)

        return decorate_in_mlflow(call_endpoint)

    scoring_server._async_catch_mlflow_exception = decorate_endpoint
