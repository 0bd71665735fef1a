import mlflow

from mvpqa.features.data.datasets import load_dataset
from mvpqa.pipelines.predict import ask


def test_predictions_are_traced_only_on_request(graph_model, graph_settings, monkeypatch):
    question = load_dataset(graph_settings["data"]).dev[0]

    def list_traces_after_asking():
        answer = ask(graph_model["model_uri"], question.question, question.choices)
        mlflow.flush_trace_async_logging()
        return answer, mlflow.search_traces(locations=["0"], return_type="list")

    expected, traces = list_traces_after_asking()
    assert traces == []
    monkeypatch.setenv("MVP_TRACES", "true")
    answer, [trace] = list_traces_after_asking()
    assert answer == expected
    spans = {span.name: span for span in trace.data.spans}
    assert spans.keys() == {"predict", "retrieval", "linking", "text scoring", "path scoring"}
    assert spans["predict"].inputs[0]["question"] == question.question
    assert spans["predict"].outputs[0]["text"] == answer["text"]
    assert spans["linking"].parent_id == spans["retrieval"].span_id
    assert any(name.lower() in question.question.lower() for name in spans["linking"].outputs[0])
