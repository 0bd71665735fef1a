from pathlib import Path

import pytest

from mvpqa.features.data.questions import Question
from mvpqa.features.retrieval.pairs import Pair
from mvpqa.infra.errors import UserError
from tests.pipelines.support import append_question, build_sample_features


def test_stored_pairs_equal_the_retrievers_and_are_reused(monkeypatch):
    stored_features = build_sample_features()
    questions = stored_features.dataset.train + stored_features.dataset.dev
    assert stored_features.retrieved_count == stored_features.report["pairs"] == 1520
    assert stored_features.read_pairs(questions) == stored_features.retriever.retrieve(questions)
    monkeypatch.delattr("mvpqa.features.retrieval.retriever.Retriever.retrieve")
    assert build_sample_features(m=7, views="self", seed=3).retrieved_count == 0


def test_only_new_pairs_are_retrieved_and_equal_pairs_share_a_row(custom_data):
    build_sample_features(**custom_data)
    append_question(
        "custom/dev.jsonl",
        id="new",
        question='Is "None"\ta café?',
        choices=["None", "NA", "None"],
        answer="A",
    )
    stored_features = build_sample_features(**custom_data)
    assert stored_features.retrieved_count == 2
    [pairs] = stored_features.read_pairs(stored_features.dataset.dev[-1:])
    assert [pair.choice for pair in pairs] == ["None", "NA", "None"]
    assert [pairs] == stored_features.retriever.retrieve(stored_features.dataset.dev[-1:])


def test_changed_graph_or_pool_reuses_no_row(custom_data):
    append_question(
        "custom/dev.jsonl",
        id="new",
        question="What does a quokka eat?",
        choices=["zorb", "blick"],
        answer="A",
    )
    view_names = {build_sample_features(**custom_data).store.view_name}
    with Path("custom/graph.csv").open("a") as file:
        file.write("quokka,Desires,zorb,1\n")
    changed = build_sample_features(**custom_data)
    assert changed.read_pairs(changed.dataset.dev[-1:])[0][0].self_view == ("quokka", "Desires", "zorb")
    smaller = build_sample_features(**custom_data, train_size=259)
    assert len(view_names | {changed.store.view_name, smaller.store.view_name}) == 3
    assert changed.retrieved_count == changed.report["pairs"]
    assert smaller.retrieved_count == smaller.report["pairs"]


def test_each_training_subset_has_a_separate_validation_report():
    """With no graph, all subsets share one feature view."""
    for stored_features in [
        build_sample_features(graph="none", train_size=size) for size in ("all", 10, "all")
    ]:
        questions = stored_features.dataset.train + stored_features.dataset.dev + stored_features.dataset.test
        assert stored_features.report["pairs"] == sum(len(question.choices) for question in questions)


def test_encoding_applies_to_the_questions_and_the_graph():
    Path("quiz.csv").write_text("question,A,B,answer\nWhich?,åse,x,A\nWhere?,åse,y,A\n", encoding="cp850")
    Path("graph.csv").write_text("head,relation,tail\nåse,IsA,name\n", encoding="cp850")
    stored_features = build_sample_features(data="quiz.csv", graph="graph.csv", encoding="cp850")
    assert stored_features.read_pairs(stored_features.dataset.dev)[0][0].self_view == ("åse", "IsA", "name")


def test_features_that_fail_validation_are_not_stored(monkeypatch, mvp_home):
    def retrieve_empty_choices(_, questions):
        return [[Pair(question.stem, "") for _ in question.choices] for question in questions]

    monkeypatch.setattr("mvpqa.features.retrieval.retriever.Retriever.retrieve", retrieve_empty_choices)
    with pytest.raises(UserError, match=r"Nothing was stored.*A row has its text"):
        build_sample_features()
    assert not list(mvp_home.rglob("*.parquet"))


def test_missing_row_is_an_error_and_a_partial_file_is_ignored(mvp_home):
    stored_features = build_sample_features(graph="none")
    temp_directory = mvp_home / "features" / "data" / stored_features.store.view_name / ".partial-x"
    temp_directory.mkdir()
    (temp_directory / "draft").write_bytes(b"PAR1 and then the process died")
    assert stored_features.read_pairs(stored_features.dataset.dev[:1])[0][0].format_knowledge() == ""
    with pytest.raises(UserError, match="lacks 2 rows"):
        stored_features.read_pairs([Question("x", "Never stored?", ("yes", "no"))])


def test_store_is_reused_after_mvp_home_moves(mvp_home, monkeypatch):
    stored_features = build_sample_features()
    expected = stored_features.read_pairs(stored_features.dataset.dev)
    monkeypatch.setenv("MVP_HOME", str(mvp_home.rename(mvp_home.with_name("moved home"))))
    moved = build_sample_features()
    assert (moved.retrieved_count, moved.read_pairs(moved.dataset.dev)) == (0, expected)


def test_custom_data_requires_a_graph_setting(custom_data):
    with pytest.raises(UserError, match="graph=FILE, graph=conceptnet or graph=none"):
        build_sample_features(data=custom_data["data"])
