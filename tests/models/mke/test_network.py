from dataclasses import replace

import numpy as np
import pytest
import torch

from mvpqa.models.encoder.backbone import select_device
from mvpqa.models.mke.graph_attention import HEAD_COUNT, GraphLayer
from mvpqa.models.mke.inputs import MkeInputs, MkeKnowledge
from mvpqa.models.mke.scorer import MkeScorer
from mvpqa.models.scoring.config import MkeConfig, ScorerConfig
from mvpqa.models.scoring.fine_tuning import TunedWeights
from mvpqa.models.scoring.prefix import build_prefix
from mvpqa.models.scoring.scorer import Scorer, ScorerInputs
from tests.models.helpers import CPU, load_encoder
from tests.tiny import build_random_examples

LENGTHS = [[9, 12], [30, 7, 8], [6, 6, 11, 9, 20]]
CONFIG = ScorerConfig("first+choice", 3, 3, 4, MkeConfig({"image": 6, "scene": 5}, 8, 16, 1, 2, "both"))


def build_random_inputs():
    rng = np.random.default_rng(0)

    def sample_subgraph(size):
        edges = rng.integers([max(size, 1), 20, max(size, 1)], size=(2 * size, 3))
        return rng.choice(20, size, replace=False), rng.integers(1, 5, size), edges

    node_counts = iter([0, 3, 5, 0, 1, 9, 4, 2, 6, 0])
    encodings = {name: rng.normal(size=(3, size)) for name, size in CONFIG.mke.encoding_sizes.items()}
    subgraphs = [[sample_subgraph(next(node_counts)) for _ in question] for question in LENGTHS]
    knowledge = MkeKnowledge(
        rng.normal(size=(20, 8)) / 3, encodings, [[(0, 1.0), (2, 0.25)], [], [(1, 0.5)]], subgraphs
    )
    return MkeInputs(build_random_examples(LENGTHS), knowledge=knowledge)


def build_perturbed_scorer(encoder, config=CONFIG, **options):
    torch.manual_seed(0)
    scorer = MkeScorer(config, build_prefix("table", 3, config.prefix_length, 32), 32, **options)
    for weight in scorer.parameters():
        weight.data += torch.randn_like(weight) * 0.1
    return scorer.to(encoder.device)


@pytest.fixture(params=["bert", "deberta-v2"])
def encoder(request, tiny_checkpoint):
    return load_encoder(tiny_checkpoint(request.param), device=select_device())


def test_graph_attention_matches_a_loop_over_nodes():
    graphs = build_random_inputs().build_batch([1, 2], "first", CPU).graphs
    layer = GraphLayer(16)
    nodes = torch.randn(len(graphs.row_ids), 16)
    edge_embeddings = torch.randn(60, 16)
    states = layer.norm(nodes) + layer.node_type_embeddings(graphs.node_types)
    expected = []
    for node in range(len(nodes)):
        sources = graphs.sources[graphs.targets == node]
        edge_types = graphs.edge_types[graphs.targets == node]
        assert (graphs.row_ids[sources] == graphs.row_ids[node]).all()
        key_values = layer.source_proj(states[sources]) + layer.edge_proj(edge_embeddings[edge_types])
        key, value = key_values.view(-1, 2, HEAD_COUNT, 4).permute(1, 2, 0, 3)
        query = layer.query(states[node]).view(HEAD_COUNT, 1, 4)
        context = torch.nn.functional.scaled_dot_product_attention(query, key, value).flatten()
        expected.append(nodes[node] + layer.update(torch.cat([states[node], context])))
    torch.testing.assert_close(layer(nodes, edge_embeddings, graphs), torch.stack(expected))


def test_an_untrained_network_leaves_text_scores_unchanged(encoder):
    inputs = build_random_inputs()
    scorer = MkeScorer(CONFIG, build_prefix("table", 3, 4, 32), 32).to(encoder.device)
    text_scorer = Scorer(replace(CONFIG, mke=None), scorer.prefix, 32)
    text_scorer.head = scorer.head
    torch.testing.assert_close(
        scorer(encoder, inputs, range(3)), text_scorer(encoder, ScorerInputs(inputs.examples), range(3))
    )


def test_scores_are_independent_of_the_batch(encoder):
    inputs = build_random_inputs()
    scorer = build_perturbed_scorer(encoder)
    batch_scores = scorer(encoder, inputs, [2, 0, 1])
    for index, question in enumerate([2, 0, 1]):
        expected = scorer(encoder, inputs, [question])[0]
        torch.testing.assert_close(batch_scores[index, : len(expected)], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("fusion", ["both", "text", "graph", "none"])
@pytest.mark.parametrize("is_fine_tuned", [False, True])
def test_every_parameter_has_a_gradient_that_checkpointing_preserves(tiny_checkpoint, fusion, is_fine_tuned):
    encoder = load_encoder(tiny_checkpoint("bert"), device=select_device())
    config = replace(CONFIG, mke=replace(CONFIG.mke, fusion=fusion))
    gradients = []
    for checkpointed in (False, True):
        tuned = TunedWeights.from_encoder(encoder, 3) if is_fine_tuned else None
        scorer = build_perturbed_scorer(encoder, config, tuned=tuned, checkpointed=checkpointed)
        scorer(encoder, build_random_inputs(), range(3)).log_softmax(1)[:, 0].sum().backward()
        gradients.append({name: weight.grad for name, weight in scorer.named_parameters()})
    assert [name for name, gradient in gradients[0].items() if not gradient.any()] == []
    torch.testing.assert_close(*gradients)
    text_size = 64 + 32 * (fusion in ("both", "text"))
    node_size = 16 * (1 + (fusion in ("both", "graph")))
    assert scorer.fusion.hidden_proj.in_features == text_size + 2 * node_size
