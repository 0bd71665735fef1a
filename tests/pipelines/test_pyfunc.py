import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import mlflow
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from redis import Redis

from mvpqa.features.data.questions import Question
from mvpqa.features.store.online import OnlineRetriever
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.featurization.builder import build_features
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.train import train
from tests import services
from tests.pipelines.support import DEV_PATH, MLFLOW_COMMAND, assert_same_scores, parse_json_lines

DEV_ROWS = [
    {key: value for key, value in row.items() if key != "answer"}
    for row in parse_json_lines(DEV_PATH.read_text())
]
VALID_ROW = {"question": "Where do fish live?", "choices": ["desert", "river"]}
AS_CSV = {"headers": {"Content-Type": "text/csv; charset=UTF-8"}}
LARGE_ID = 1234567890123456789
CONTEXT = "Fish are found in the ice of a river."
INVALID_CHOICES = [None, float("nan"), {"text": "sea"}, ["sea"]]
# Keys in any case, and ids that a float64 column would change.
MIXED_ROWS = [
    VALID_ROW | {"id": LARGE_ID},
    VALID_ROW | {"context": CONTEXT},
    VALID_ROW | {"Context": CONTEXT, "ID": 7},
    {"QUESTION": VALID_ROW["question"], "Choices": VALID_ROW["choices"], "CONTEXT": CONTEXT},
]


def assert_mixed_rows_preserved(predictions):
    assert [row["id"] for row in predictions] == [str(LARGE_ID), "question-2", "7", "question-4"]
    without_context, with_context, *other_cases = (row["probabilities"] for row in predictions)
    assert without_context != pytest.approx(with_context, abs=1e-5)
    assert_same_scores(other_cases, [with_context] * 2, tolerance=1e-6)


@contextmanager
def serve_model(uri, **options):
    with services.run_server(
        [*MLFLOW_COMMAND, "models", "serve", "-m", uri, "--env-manager", "local", "-p", "{port}"], **options
    ) as port:

        def post(rows=None, **request):
            request = request or {"json": {"dataframe_records": rows}}
            with requests.Session() as session:
                session.trust_env = False  # No proxy.
                return session.post(f"http://127.0.0.1:{port}/invocations", timeout=100, **request)

        yield post


def assert_same_predictions(served, offline):
    assert_same_scores([row["probabilities"] for row in served], [row["probabilities"] for row in offline])
    for key in ("id", "answer", "text", "knowledge"):
        assert [row[key] for row in served] == [row[key] for row in offline]


def write_online_fact(stored_features, question):
    """Change a row in the online store only, to show which source an answer's knowledge came from."""
    store = stored_features.store
    rows = store.read_table(store.get_keys(question)[:1]).to_pandas()
    rows = rows.assign(facts=[["online only"]], stored_at=datetime.now(UTC))
    store.register().write_to_online_store(store.view_name, rows)


@pytest.fixture(scope="module")
def post(train_once, tiny_settings):
    """A function that sends a request to one server of `trained_model`, which has no MVP_HOME."""
    database, [result] = train_once(tiny_settings)
    environment = {"MLFLOW_TRACKING_URI": f"sqlite:///{database}", "MVP_HOME": f"{database}.absent"}
    with serve_model(result["model_uri"], env=os.environ | environment) as post_request:
        yield post_request


@pytest.mark.slow
def test_server_answers_concurrent_clients_and_rejects_invalid_requests(trained_model, post):
    offline = predict(trained_model["model_uri"], DEV_PATH)
    as_json = {"headers": {"Content-Type": "application/json"}}
    invalid_requests = [
        ({"rows": [VALID_ROW] * 1001}, "the limit is 1,000"),
        (
            {"rows": [VALID_ROW, VALID_ROW | {"question": "x" * 20_001}]},
            "Question 2: the question has 20,001 characters",
        ),
        ({"rows": [VALID_ROW | {"choices": ["only"]}]}, "2 to 26 choices"),
        ({"rows": [VALID_ROW | {"choices": ["a", " "]}]}, "choice 2 is empty"),
        ({"rows": [VALID_ROW | {"choices": ["a", "\ud800"]}]}, "surrogate"),
        ({"rows": [VALID_ROW | {"choices": "a, b"}]}, "choices"),
        ({"rows": [VALID_ROW, {"choices": ["a", "b"]}]}, "question"),
        ({"rows": [{"question": "Why?"}]}, "choices"),
        ({"rows": []}, "no questions"),
        ({"rows": ["Why?"]}, "list of objects"),
        ({"rows": [VALID_ROW | {"context": "a", "Context": "b"}]}, "'context' twice"),
        ({"rows": [VALID_ROW | {"choices": [{"text": "a"}, {"text": "b"}]}]}, "choice 1 must be a string"),
        *(
            ({"data": json.dumps({key: [VALID_ROW | {"choices": ["a", "b", choice]}]})} | as_json, "choice 3")
            for choice in INVALID_CHOICES
            for key in ("dataframe_records", "inputs", "instances")
        ),
        ({"json": {"dataframe_split": {"data": [["Why?"]]}}}, "'columns'"),
        ({"json": {"dataframe_split": {"columns": ["question"], "data": [["a", "b"]]}}}, "2 values for 1"),
        ({"json": {"inputs": {"question": ["Why?"], "choices": []}}}, "equal lengths"),
        ({"json": [VALID_ROW]}, "dataframe_records"),
        ({"data": '{"inputs": ' + "[" * 10**6 + "]" * 10**6 + "}"} | as_json, "nested too deeply"),
        ({"data": '{"inputs": ' + "1" * 5000 + "}"} | as_json, "not valid JSON"),
        ({"data": b'{"inputs": "\xff"}'} | as_json, "not valid JSON"),
        ({"data": ""} | AS_CSV, "no questions"),
        ({"data": "question,A,B\nWhy?,a,b,c\n"} | AS_CSV, "4 values for 3"),
        ({"data": "question,A,A\nWhy?,a,b\n"} | AS_CSV, "unique"),
        ({"data": 'question,A,B\n"Why?,a,b\n'} | AS_CSV, "not valid CSV"),
        ({"data": b"question,A,B\nWhy?,\xff,b\n"} | AS_CSV, "UTF-8"),
        ({"data": "{not JSON"} | as_json, "JSON"),
        ({"data": json.dumps(VALID_ROW)} | as_json, "dataframe_records"),
    ]
    with ThreadPoolExecutor(9) as clients:

        def run_client(index):
            return [
                post(DEV_ROWS[start : start + 2]).json() for start in range(10 * index, 10 * index + 10, 2)
            ]

        error_responses = clients.submit(lambda: [post(**request) for request, _ in invalid_requests])
        replies = [reply for client_replies in clients.map(run_client, range(8)) for reply in client_replies]
        assert_same_predictions([row for reply in replies for row in reply["predictions"]], offline)
        for response, (_, message) in zip(error_responses.result(), invalid_requests, strict=True):
            assert response.status_code == 400, response.text[-300:]
            assert message in response.json()["message"]
        expected = post([VALID_ROW]).json()["predictions"]
        for inputs in ([VALID_ROW], VALID_ROW):
            assert post(json={"inputs": inputs}).json()["predictions"] == expected

        table = pd.DataFrame(MIXED_ROWS, dtype=object)
        split = {"columns": [*table.columns], "data": table.where(table.notna(), None).to_numpy().tolist()}
        bodies = [{key: MIXED_ROWS} for key in ("dataframe_records", "inputs", "instances")]
        for body in [*bodies, {"dataframe_split": split}]:
            assert_mixed_rows_preserved(post(json=body).json()["predictions"])


@pytest.mark.slow
def test_every_request_format_keeps_text_as_text(post):
    rows = [
        {"id": "007", "question": "NA", "choices": ["007", "NA", "null", "1.10"]},
        {"id": "1.10", "question": 'Is "é", or\nnot?', "choices": ["1e3", "None", "nan", "TRUE"]},
    ]
    expected = post(rows).json()["predictions"]
    assert [row["id"] for row in expected] == ["007", "1.10"]
    assert [[choice["text"] for choice in row["knowledge"]] for row in expected] == [
        r["choices"] for r in rows
    ]
    table = pd.DataFrame(rows)
    wide_table = table.drop(columns="choices").join(pd.DataFrame([*table["choices"]], columns=[*"ABCD"]))
    parquet = {"data": table.to_parquet(), "headers": {"Content-Type": "application/vnd.apache.parquet"}}
    for request in (
        {"json": {"instances": rows}},
        {"json": {"inputs": table.to_dict("list")}},
        {"json": {"dataframe_split": table.to_dict("split")}},
        {"data": table.to_csv().encode()} | AS_CSV,
        {"data": wide_table.to_csv(index=False).encode("utf-8-sig")} | AS_CSV,
        parquet,
    ):
        assert_same_predictions(post(**request).json()["predictions"], expected)
    assert post(data="{}").status_code == 415  # It has no content type.


@pytest.mark.slow
def test_concurrent_requests_of_any_size_get_the_answers_that_they_get_alone(post):
    without_ids = [{key: value for key, value in row.items() if key != "id"} for row in DEV_ROWS]
    requests_rows = [
        (without_ids * 13)[:1000],
        [VALID_ROW | {"id": "same"}] * 2,
        [VALID_ROW | {"id": "same", "choices": ["river", "sea", "river"]}],
        *([row] for row in without_ids[:12]),
    ]
    expected = [post(rows).json()["predictions"] for rows in requests_rows]
    assert [row["id"] for row in expected[0]] == [f"question-{number}" for number in range(1, 1001)]
    with ThreadPoolExecutor(len(requests_rows)) as clients:
        for response, alone in zip(clients.map(post, requests_rows), expected, strict=True):
            assert_same_predictions(response.json()["predictions"], alone)


@pytest.mark.slow
def test_stored_input_example_is_a_valid_request(trained_model, post):
    body = mlflow.models.utils.load_serving_example(trained_model["model_uri"])
    response = post(data=body, headers={"Content-Type": "application/json"})
    assert [row["id"] for row in response.json()["predictions"]] == ["q1", "q2"]


def test_loaded_model_does_not_cast_input_values(trained_model, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    model = mlflow.pyfunc.load_model(trained_model["model_uri"])
    for model_input in (MIXED_ROWS, pd.DataFrame(MIXED_ROWS, dtype=object)):
        assert_mixed_rows_preserved(model.predict(model_input).to_dict("records"))
    assert set(model.predict(VALID_ROW).columns) <= set(model.metadata.get_output_schema().input_names())

    # Here the caller's DataFrame has already cast the ids to float64.
    predictions = model.predict(pd.DataFrame([VALID_ROW | {"id": 7}, VALID_ROW]))
    assert predictions["id"].tolist() == ["7", "question-2"]
    with pytest.raises(MlflowException, match="Send it as a string"):
        model.predict(pd.DataFrame([VALID_ROW | {"id": LARGE_ID}, VALID_ROW]))
    for choice in INVALID_CHOICES:
        rows = [VALID_ROW, VALID_ROW | {"choices": ["a", "b", choice]}]
        for model_input in (rows, pd.DataFrame(rows)):
            with pytest.raises(MlflowException, match="Question 2: choice 3"):
                model.predict(model_input)


def test_loaded_model_rejects_invalid_input_with_status_400(trained_model, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    model = mlflow.pyfunc.load_model(trained_model["model_uri"])
    row = {"question": "Why?", "choices": ["a", "b"]}
    for rows, message in (
        ([row, row | {"choices": []}], "Question 2: .*2 to 26"),
        ([row] * 1001, "limit is 1,000"),
    ):
        with pytest.raises(MlflowException, match=message) as error_info:
            model.predict(pd.DataFrame(rows))
        assert error_info.value.get_http_status_code() == 400
    assert len(model.predict(pd.DataFrame([row]))) == 1

    model.unwrap_python_model().batcher.timeout_seconds = 1e-6
    with pytest.raises(MlflowException, match="timeout") as error_info:
        model.predict([row] * 1000)
    assert error_info.value.get_http_status_code() == 503


@pytest.mark.slow
def test_served_ensemble_reads_redis_and_falls_back_when_it_stops(
    tiny_settings, tiny_checkpoint, monkeypatch
):
    with services.run_redis() as address:
        monkeypatch.setenv("MVP_ONLINE_STORE", address)
        members = [
            train(**tiny_settings | overrides)["model_uri"]
            for overrides in ({}, {"backbone": tiny_checkpoint("roberta")})
        ]
        uri = ensemble(*members, method="mean")["model_uri"]
        offline = predict(uri, DEV_PATH)
        stored_features = build_features(load_recipe(**tiny_settings))
        with serve_model(uri) as post:
            served = post([*DEV_ROWS, VALID_ROW]).json()["predictions"]
            assert_same_predictions(served[:-1], offline)
            assert [member["model_uri"] for member in served[-1]["members"]] == members
            write_online_fact(stored_features, stored_features.dataset.dev[0])
            assert post(DEV_ROWS[:1]).json()["predictions"][0]["knowledge"][0]["facts"] == ["online only"]
            host, port = address.split(",")[0].split(":")
            Redis(host, int(port), password=services.PASSWORD).shutdown(nosave=True)
            assert_same_predictions(post(DEV_ROWS).json()["predictions"], offline)
    with pytest.raises(UserError, match="online store") as error_info:
        build_features(load_recipe(**tiny_settings))
    assert services.PASSWORD not in str(error_info.value)


def test_sqlite_online_store_falls_back_to_the_retriever_for_missing_rows(monkeypatch, mvp_home):
    monkeypatch.setenv("MVP_ONLINE_STORE", "sqlite")
    stored_features = build_features(load_recipe(train_size=20))
    stored = stored_features.dataset.dev[0]
    unseen = Question("new", VALID_ROW["question"], tuple(VALID_ROW["choices"]))
    questions = [
        stored,
        unseen,
        replace(stored, choices=(*stored.choices, "a new one")),
        *stored_features.dataset.test,
    ]
    expected = stored_features.retriever.retrieve(questions)
    assert OnlineRetriever(stored_features.retriever).retrieve(questions) == expected
    write_online_fact(stored_features, stored)
    assert OnlineRetriever(stored_features.retriever).retrieve(questions)[0][0].facts == ("online only",)
    monkeypatch.setenv("MVP_HOME", str(mvp_home / "never used"))
    assert OnlineRetriever(stored_features.retriever).retrieve(questions) == expected


def test_invalid_online_store_error_omits_the_password(monkeypatch):
    monkeypatch.setenv("MVP_ONLINE_STORE", "redis://:hidden@127.0.0.1:1")
    with pytest.raises(UserError, match="HOST:PORT") as error_info:
        build_features(load_recipe(train_size=20))
    assert "hidden" not in str(error_info.value)
