"""Load on `mlflow models serve` with the default model, against stock transformers, and `mvp ask`.

python -m benchmarks.serving [--model URI]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, contextmanager, nullcontext
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice, takewhile
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import mlflow

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.questions import Question
from mvpqa.models.encoder.attention_selection import configure_attention
from mvpqa.models.encoder.backbone import load_backbone, select_dtype
from mvpqa.models.scoring.scorer import ScorerInputs, predict_probabilities
from mvpqa.pipelines.inference.bundle import select_views, tokenize_pairs
from mvpqa.pipelines.inference.loading import load_model
from mvpqa.pipelines.inference.predictor import Predictor
from mvpqa.pipelines.inference.serving_requests import MAX_QUESTIONS
from tests.services import run_server

from .interfaces import ROOT
from .report import print_table, time_call, use_empty_home

CLIENT_COUNT = 8
PASS_COUNT = 4  # Over the questions, by all clients together and by the batch without a server.
ASK_REPEATS = 3

Rows = Sequence[dict[str, Any]]


class LoadResult(NamedTuple):
    latency: float  # The mean seconds of one client's requests.
    concurrent_rate: float  # Questions a second.
    maximal_seconds: float
    small_latencies: list[float]  # During a second maximal request.


def _run_mvp(*arguments: str, stdin: str = "") -> str:
    # An installed package has bytecode, so the checkout must not be compiled at each start.
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, str(ROOT / "mvpqa.py"), *arguments, "--quiet"]
    return subprocess.check_output(command, input=stdin, text=True, env=environment).strip()


@contextmanager
def _serve_model(uri: str) -> Iterator[int]:
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", uri, "--env-manager", "local"]
    with tempfile.TemporaryFile("w+") as log:
        try:
            with run_server([*command, "-p", "{port}"], stdout=log, stderr=log) as port:
                yield port
        except Exception:
            log.seek(0)
            sys.stderr.write(log.read()[-4000:])
            raise


def _time_requests(port: int, requests: Iterable[Rows]) -> list[float]:
    """Send `requests` in sequence over one connection, and return the seconds of each."""
    durations = []
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for rows in requests:
            body = json.dumps({"dataframe_records": rows})
            start_time = time.perf_counter()
            connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            content = response.read()
            durations.append(time.perf_counter() - start_time)
            if response.status != 200 or len(json.loads(content)["predictions"]) != len(rows):
                raise RuntimeError(f"Status {response.status}: {content[-500:]!r}")
    return durations


def _measure_load(uri: str, rows: Rows, *, mixes_sizes: bool) -> LoadResult:
    singles = [[row] for row in rows]
    maximal = [*islice(cycle(rows), MAX_QUESTIONS)]
    # Each client starts at another question, so that a batch has no copies.
    offsets = range(0, len(rows), len(rows) // CLIENT_COUNT)[:CLIENT_COUNT]
    request_count = PASS_COUNT * len(rows) // CLIENT_COUNT
    workloads = [(singles * 2)[offset : offset + request_count] for offset in offsets]
    with _serve_model(uri) as port, ThreadPoolExecutor(CLIENT_COUNT) as clients:
        time_requests = partial(_time_requests, port)
        time_requests(singles)  # A warm-up, as in the measurements without a server.
        latency = mean(time_requests(singles))
        seconds = time_call(lambda: [*clients.map(time_requests, workloads)])
        (maximal_seconds,) = time_requests([maximal])
        small_latencies = []
        if mixes_sizes:
            future = clients.submit(time_requests, [maximal])
            small_latencies = time_requests(takewhile(lambda _: not future.done(), cycle(singles)))
            future.result()
    return LoadResult(latency, CLIENT_COUNT * request_count / seconds, maximal_seconds, small_latencies)


def _time_encoder(predictor: Predictor, questions: Sequence[Question]) -> float:
    """Return the mean seconds from one question's tokens to its text model's probabilities."""
    (member,) = predictor.members
    knowledge = select_views(member.recipe, member.retriever.retrieve(questions))
    inputs = ScorerInputs(tokenize_pairs(member.row_tokenizer, knowledge)[0])
    dtype = select_dtype(member.recipe.precision, predictor.device)
    backbone = member.backbone
    encoder = load_backbone(backbone.name, predictor.device, dtype, backbone.revision).encoder
    configure_attention(encoder, "auto")
    max_tokens = member.recipe.get_max_batch_tokens(predictor.device.type)

    def score_each_question() -> None:
        for index in range(len(questions)):
            list(predict_probabilities([member.scorer], encoder, inputs, [index], max_tokens))

    score_each_question()
    return time_call(score_each_question) / len(questions)


def _save_peer(predictor: Predictor, questions: Sequence[Question], directory: Path) -> Rows:
    """Save the peer in `directory`, and return `questions` with the knowledge that `predictor` reads."""
    (member,) = predictor.members
    script = str(Path(__file__).with_name("serving_peer.py"))
    config = {"backbone": member.backbone.name}
    mlflow.pyfunc.save_model(directory, python_model=script, model_config=config, pip_requirements=[])
    return [
        {"question": pairs[0].stem, "choices": [f"{p.choice} {p.format_knowledge()}".strip() for p in pairs]}
        for pairs in select_views(member.recipe, member.retriever.retrieve(questions))
    ]


def _print_serving_tables(uri: str, questions: Sequence[Question], rows: Rows) -> None:
    predictor = load_model(uri)
    encoder_seconds = _time_encoder(predictor, questions)
    predictor.predict(questions)
    batch = [*questions] * PASS_COUNT
    batch_rate = len(batch) / time_call(lambda: [answer.to_json() for answer in predictor.predict(batch)])
    ours = _measure_load(uri, rows, mixes_sizes=True)
    with tempfile.TemporaryDirectory() as directory:
        peer = _measure_load(directory, _save_peer(predictor, questions, Path(directory)), mixes_sizes=False)
    figures = [
        ("The encoder's pass for one question, ms", 1000 * encoder_seconds, ""),
        ("One request, ms", 1000 * ours.latency, ""),
        ("Beyond the encoder's pass, ms", 1000 * (ours.latency - encoder_seconds), "at most 8"),
        ("A batch without a server, questions/s", batch_rate, ""),
        (f"{CLIENT_COUNT} clients, as a share of that", f"{ours.concurrent_rate / batch_rate:.0%}", "90%"),
        (f"One request during one of {MAX_QUESTIONS:,}, median s", median(ours.small_latencies), ""),
        (f"The slowest of those {len(ours.small_latencies)}, s", max(ours.small_latencies), "at most 1"),
    ]
    print_table("Serving", ["", "Measured", "Target"], figures)
    rates = {
        "1 client": (1 / ours.latency, 1 / peer.latency),
        f"{CLIENT_COUNT} clients": (ours.concurrent_rate, peer.concurrent_rate),
        f"One request of {MAX_QUESTIONS:,}": [MAX_QUESTIONS / r.maximal_seconds for r in (ours, peer)],
    }
    layer_count = predictor.members[0].scorer.config.readout_layer
    print_table(
        f"Questions a second. mvpqa retrieves, and runs {layer_count} layers. The peer runs all. Goal: 3x",
        ["", "mvpqa", "transformers", "Ratio"],
        [(name, rate, peer_rate, f"{rate / peer_rate:.2f}x") for name, (rate, peer_rate) in rates.items()],
    )


def _print_ask_table(uri: str, rows: Rows) -> None:
    ask = partial(_run_mvp, "ask", uri, rows[0]["question"], *rows[0]["choices"])
    ask()
    seconds = median(time_call(ask) for _ in range(ASK_REPEATS))
    piped_seconds = time_call(lambda: _run_mvp("ask", uri, stdin="\n".join(map(json.dumps, rows))))
    figures = [("One question", seconds, "at most 3"), (f"{len(rows)} on standard input", piped_seconds, "")]
    print_table("mvp ask", ["", "Seconds", "Target"], figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="A single model to use, instead of training the default one.")
    uri = parser.parse_args().model
    questions = load_dataset("sample").dev
    rows = [{"context": q.context, "question": q.question, "choices": q.choices} for q in questions]
    with nullcontext() if uri else use_empty_home() as directory, chdir(directory or "."):
        uri = uri or _run_mvp("train")
        _print_ask_table(uri, rows)
        _print_serving_tables(uri, questions, rows)


if __name__ == "__main__":
    main()
