import gc
import json
import shutil
from pathlib import Path

import pytest

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.readers import read_unlabelled_questions
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.infra.errors import UserError
from mvpqa.infra.model_registry import download_model
from mvpqa.models.encoder.encoder import Encoder
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.inference import predictor
from mvpqa.pipelines.inference.loading import load_model
from tests.pipelines.support import get_model_uris


@pytest.mark.slow
def test_members_share_a_backbone_and_distinct_backbones_can_load_one_at_a_time(
    members, tiny_checkpoint, monkeypatch
):
    Path("mine.yaml").write_text(
        f"members: {json.dumps(get_model_uris(members))}\nmethod: mean\none_at_a_time: true\n"
    )
    uri = ensemble("mine.yaml")["model_uri"]
    questions = load_dataset("sample").dev
    encoder_counts = []

    def count_encoders():
        return sum(type(instance) is Encoder for instance in gc.get_objects())

    def load_and_count(*arguments, load=predictor.load_backbone):
        encoder_counts.append(count_encoders())
        return load(*arguments)

    gc.collect()
    initial_count = count_encoders()
    monkeypatch.setattr(predictor, "load_backbone", load_and_count)
    expected = load_model(uri).predict(questions)
    assert encoder_counts == [initial_count, initial_count]
    backbone_paths = f"{shutil.copytree(tiny_checkpoint('bert'), 'moved')}, {tiny_checkpoint('deberta-v2')}"
    with download_model(uri) as directory:
        model = predictor.Predictor.load(directory, one_at_a_time=False, backbone=backbone_paths)
    model.load_backbones()
    assert model.predict(questions) == expected
    assert encoder_counts[2:] == [initial_count, initial_count + 1]
    with pytest.raises(UserError, match="Give a backbone for each of these"):
        load_model(uri, backbone="moved")


def test_retrieving_only_links_gives_the_answers_of_full_retrieval(graph_model, monkeypatch):
    model = load_model(graph_model["model_uri"])
    (member,) = model.members
    questions = read_unlabelled_questions(next(Path().glob("dev.*")))
    with monkeypatch.context() as patched:
        patched.delattr(Retriever, "retrieve")
        answers = model.predict(questions)
    assert any(any(answer.graph_evidence.paths) for answer in answers)
    monkeypatch.setattr(model, "_retrieve_pairs", lambda _, items: member.retriever.retrieve(items))
    assert model.predict(questions) == answers
