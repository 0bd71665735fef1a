import random
from pathlib import Path

import mlflow
import pytest
import torch
from safetensors.torch import load_file

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.text.analyzer import STOP_WORDS, split_words
from mvpqa.infra.errors import UserError
from mvpqa.models.tensor_names import to_stored_names
from mvpqa.pipelines.inference.loading import load_model
from mvpqa.pipelines.pretrain import pretrain
from mvpqa.pipelines.train import train
from tests.pipelines.support import assert_same_scores, get_metric_history


def test_pretraining_on_a_text_file_learns_to_rank_held_out_edges(tiny_mke_settings):
    """The words form clusters, and most pairs within a cluster have an edge."""
    words = {word for question in load_dataset("sample").train for word in split_words(question.stem)}
    generator = random.Random(0)
    vocabulary = generator.sample(sorted(words - STOP_WORDS), 60)
    clusters = [vocabulary[start::6] for start in range(6)]
    edges = [
        f"{a},like,{b}\n"
        for cluster in clusters
        for a in cluster
        for b in cluster
        if a < b and generator.random() < 0.8
    ]
    Path("graph.csv").write_text("head,relation,tail\n" + "".join(edges))
    Path("book.txt").write_text("\n\n".join(" ".join(generator.sample(vocabulary, 8)) for _ in range(240)))
    result = pretrain(
        **tiny_mke_settings, text="book.txt", graph="graph.csv", images="none", epochs=3, max_nodes=30
    )
    (_, initial_auc), *_ = get_metric_history(result["run_id"], "dev_link_auc")
    assert result["dev_links"] > 100
    assert 0.35 < initial_auc < 0.65
    assert result["dev_link_auc"] > 0.8


def test_pretraining_resumes_and_initialises_a_training_run(image_settings, monkeypatch):
    settings = image_settings | {"epochs": 2, "checkpoint_seconds": 0, "tuning": "full"}
    uninterrupted = pretrain(**settings)
    with monkeypatch.context() as context, pytest.raises(ZeroDivisionError):
        context.setattr(
            "mvpqa.infra.tracking.log_curves", lambda _, points: [1 / (3 - step) for step, _ in points]
        )
        pretrain(**settings)
    resumed = pretrain(**settings, batch_tokens=40)
    assert "resumed_from" in mlflow.get_run(resumed["run_id"]).data.tags
    assert_same_scores(
        get_metric_history(resumed["run_id"], "dev_loss"),
        get_metric_history(uninterrupted["run_id"], "dev_loss"),
        1e-3,
    )

    data_settings = {
        key: image_settings[key] for key in ("data", "graph", "images", "captions", "captioner", "detector")
    }
    result = train(start_from=uninterrupted["uri"], **data_settings, train_size=8, epochs=0, fusion="none")
    model = load_model(result["model_uri"])
    [member] = model.members
    pretrained_weights = load_file(
        mlflow.artifacts.download_artifacts(f"{uninterrupted['uri']}/weights.safetensors")
    )
    weights = to_stored_names(member.scorer.state_dict())
    shared_names = [name for name in weights if name.startswith(("network.", "tuned."))]
    assert pretrained_weights["network.to_text.weight"].any()
    assert all(torch.equal(weights[name], pretrained_weights[name]) for name in shared_names)
    assert len(set(model.lineage.question_hashes["train"])) == 24
    with pytest.raises(UserError, match="has graph_width=32"):
        train(start_from=uninterrupted["uri"], **data_settings, graph_width=8)
