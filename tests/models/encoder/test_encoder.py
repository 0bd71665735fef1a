from functools import partial

import pytest
import torch
from torch.testing import assert_close

from benchmarks.peers import pad_examples
from mvpqa.models.encoder.backbone import load_tokenizer
from mvpqa.models.encoder.layers import EncoderLayer
from mvpqa.models.inputs.packing import PackedBatch
from mvpqa.models.inputs.tokenization import RowText, RowTokenizer
from mvpqa.models.scoring.config import ScorerConfig
from mvpqa.models.scoring.prefix import build_prefix
from mvpqa.models.scoring.scorer import Scorer, ScorerInputs
from tests.models import reference
from tests.models.helpers import (
    CPU,
    EXAMPLES,
    MINILM,
    MODERNBERT,
    ROBERTA,
    TEXTS,
    append_gradients,
    build_scorer,
    compute_row_scores,
    compute_scores_and_gradients,
    load_encoder,
    parametrize_families,
    requires_gpu,
)
from tests.tiny import build_random_examples

CONFIG = ScorerConfig("first+choice", 3, 3, 4)


def assert_states_match_transformers(name, encoder, examples, atol):
    model = reference.load_model(name)
    batch = PackedBatch(examples, "first", CPU)
    inputs = pad_examples(examples, model.config, CPU)
    expected = model(**inputs, output_hidden_states=True).hidden_states
    for layer in (0, 1, len(encoder.layers)):
        actual = encoder(batch, encoder.embed(batch), 0, layer)
        assert_close(actual, expected[layer][inputs["attention_mask"].bool()], atol=atol, rtol=1e-4)


def assert_scorer_matches_reference(name, encoder, scorer, examples=EXAMPLES, atol=2e-5, rtol=1e-4):
    expected = append_gradients(
        scorer, reference.compute_scores(reference.load_model(name), scorer, examples)
    )
    actual = append_gradients(scorer, compute_row_scores(scorer, encoder, examples))
    assert_close(actual, expected, atol=atol, rtol=rtol)


@parametrize_families
def test_hidden_states_without_a_prefix_match_transformers(tiny_checkpoint, family):
    name = tiny_checkpoint(family)
    assert_states_match_transformers(name, load_encoder(name), EXAMPLES, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", [MINILM, ROBERTA])
def test_pretrained_weights_match_transformers_and_the_reference(name):
    examples, _ = RowTokenizer(load_tokenizer(name), 512).encode_questions(TEXTS)
    encoder = load_encoder(name)
    assert_states_match_transformers(name, encoder, examples, atol=2e-4)
    scorer = build_scorer(encoder, ScorerConfig("first+choice", 5, 4, 7))
    assert_scorer_matches_reference(name, encoder, scorer, examples, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_modernbert_weights_match_transformers_beyond_the_local_window():
    stem = " ".join(f"Crate {number} holds {number * 7} pears." for number in range(30))
    texts = [
        *TEXTS,
        [RowText(f"{stem} Which holds the fewest?", choice) for choice in ("crate 0", "crate 9")],
    ]
    examples, _ = RowTokenizer(load_tokenizer(MODERNBERT), 512).encode_questions(texts)
    assert len(examples[-1][0]) > 128
    encoder = load_encoder(MODERNBERT)
    assert_states_match_transformers(MODERNBERT, encoder, examples, atol=2e-3)
    scorer = build_scorer(encoder, ScorerConfig("first+choice", 5, 4, 7))
    assert_scorer_matches_reference(MODERNBERT, encoder, scorer, examples, atol=1e-3, rtol=1e-3)


@parametrize_families
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    "config",
    [
        ScorerConfig("first", 3, 3, 6),
        ScorerConfig("first+stem+choice", 3, 2, 5),
        ScorerConfig("first+choice", 1, 1, 2),
    ],
)
def test_scores_and_gradients_match_the_reference(tiny_checkpoint, family, fused, config):
    encoder = load_encoder(tiny_checkpoint(family))
    encoder.forward = partial(encoder.forward, fused=fused)
    assert_scorer_matches_reference(tiny_checkpoint(family), encoder, build_scorer(encoder, config))


@pytest.mark.parametrize("absorbed", [False, True])
@pytest.mark.parametrize("config", [ScorerConfig("first", 2, 2, 3), ScorerConfig("first+choice", 3, 2, 5)])
def test_absorbed_and_projected_attention_match_the_reference(tiny_checkpoint, monkeypatch, absorbed, config):
    monkeypatch.setattr(EncoderLayer, "_should_absorb_projections", lambda *_: absorbed)
    encoder = load_encoder(tiny_checkpoint("bert"))
    assert_scorer_matches_reference(tiny_checkpoint("bert"), encoder, build_scorer(encoder, config))
    batch = PackedBatch(EXAMPLES, config.readout, CPU)
    all_states = encoder(batch, encoder.embed(batch), 0, 3)
    assert_close(
        encoder(batch, encoder.embed(batch), 0, 3, readout_only=True), all_states[batch.readout_indices]
    )


def test_mlp_prefix_gradients_match_the_reference(tiny_checkpoint):
    name = tiny_checkpoint("bert")
    scorer = Scorer(ScorerConfig("first", 3, 2, 4), build_prefix("mlp", 2, 4, 32), 32)
    assert_scorer_matches_reference(name, load_encoder(name), scorer)


@parametrize_families
def test_scores_are_independent_of_the_batch(tiny_checkpoint, family):
    encoder = load_encoder(tiny_checkpoint(family))
    scorer = build_scorer(encoder, CONFIG)
    expected = torch.cat([compute_row_scores(scorer, encoder, [example]) for example in EXAMPLES])
    assert_close(compute_row_scores(scorer, encoder), expected)


@pytest.mark.parametrize("family", ["roberta", "deberta-v2"])
@pytest.mark.parametrize(
    ("lengths", "prefix_length"),
    [([[512, 512]], 120), ([[4, 4], [4, 4]], 4)],
    ids=["max-length", "equal-sizes"],
)
def test_boundary_shapes_match_the_reference(tiny_checkpoint, family, lengths, prefix_length):
    encoder = load_encoder(tiny_checkpoint(family))
    examples = build_random_examples(lengths)
    scorer = build_scorer(encoder, ScorerConfig("first", 3, 3, prefix_length))
    expected = reference.compute_scores(reference.load_model(tiny_checkpoint(family)), scorer, examples)
    assert_close(compute_row_scores(scorer, encoder, examples), expected)


@parametrize_families
def test_activation_checkpointing_preserves_gradients_and_saves_memory(tiny_checkpoint, family):
    encoder = load_encoder(tiny_checkpoint(family))
    results = []
    saved_element_counts = []

    def count_elements(tensor):
        saved_element_counts[-1] += tensor.numel()
        return tensor

    for checkpointed in (False, True):
        scorer = build_scorer(encoder, ScorerConfig("first", 3, 3, 4), checkpointed=checkpointed)
        saved_element_counts.append(0)
        with torch.autograd.graph.saved_tensors_hooks(count_elements, lambda tensor: tensor):
            scores = compute_row_scores(scorer, encoder)
        results.append(append_gradients(scorer, scores))
    assert_close(*results)
    assert (results[1][1].abs().amax((2, 3)) > 0).all()
    assert saved_element_counts[1] < saved_element_counts[0] / 4


@parametrize_families
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_gpu)])
def test_half_precision_is_finite_and_close_to_fp32(tiny_checkpoint, family, dtype, device):
    full_results = compute_scores_and_gradients(load_encoder(tiny_checkpoint(family)), CONFIG)
    half_results = compute_scores_and_gradients(load_encoder(tiny_checkpoint(family), dtype, device), CONFIG)
    for expected, actual in zip(full_results, half_results, strict=True):
        assert actual.dtype == torch.float32
        assert (actual.cpu() - expected).norm() < 0.15 * expected.norm()


@parametrize_families
def test_the_layer_loop_never_reads_device_values(tiny_checkpoint, family):
    """A tensor on the meta device has no values, so any operation that would synchronise a GPU raises."""
    encoder = load_encoder(tiny_checkpoint(family), torch.bfloat16, "meta")
    encoder.forward = partial(encoder.forward, fused=True)
    scorer = build_scorer(encoder, CONFIG)
    scores = scorer(encoder, ScorerInputs(EXAMPLES), range(len(EXAMPLES)))
    scores.sum().backward()
    assert scores.shape == (5, 5)
    assert scorer.prefix.table.grad.shape == (3, 2, 4, 32)


@requires_gpu
@parametrize_families
def test_gpu_results_match_the_cpu(tiny_checkpoint, family):
    expected = compute_scores_and_gradients(load_encoder(tiny_checkpoint(family)), CONFIG)
    actual = compute_scores_and_gradients(load_encoder(tiny_checkpoint(family), device="cuda"), CONFIG)
    assert_close(expected, actual, check_device=False, atol=1e-3, rtol=1e-2)


@requires_gpu
@parametrize_families
@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_gpu_step_uses_the_fused_kernel_and_never_synchronises(tiny_checkpoint, family, checkpointed):
    encoder = load_encoder(tiny_checkpoint(family), torch.bfloat16, "cuda")
    scorer = build_scorer(encoder, ScorerConfig("first+choice", 3, 2, 5), checkpointed=checkpointed)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        torch.cuda.set_sync_debug_mode("error")
        try:
            scorer(encoder, ScorerInputs(EXAMPLES), range(len(EXAMPLES)))[:, :2].sum().backward()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    kernels = {event.name for event in profile.events() if event.name.startswith("aten::_scaled_dot")}
    assert kernels == {
        "aten::_scaled_dot_product_efficient_attention",
        "aten::_scaled_dot_product_efficient_attention_backward",
    }


@requires_gpu
@parametrize_families
@pytest.mark.parametrize("layout", ["joint", "unimc"])
def test_checkpointed_gpu_results_match_the_cpu_in_joint_layouts(tiny_checkpoint, family, layout):
    name = tiny_checkpoint(family)
    examples, _ = RowTokenizer(load_tokenizer(name), 512, layout).encode_questions(TEXTS)
    config = ScorerConfig("first", 3, 2, 5)
    expected = compute_scores_and_gradients(load_encoder(name), config, examples)
    actual = compute_scores_and_gradients(
        load_encoder(name, device="cuda"), config, examples, checkpointed=True
    )
    assert_close(expected, actual, check_device=False, atol=1e-3, rtol=1e-2)
