import pytest
import torch

from mvpqa.models.encoder.backbone import load_tokenizer, select_dtype
from mvpqa.models.encoder.linear import FrozenLinear
from mvpqa.models.encoder.quantization import Int8Linear
from mvpqa.models.inputs.packing import PackedBatch
from mvpqa.models.inputs.tokenization import RowTokenizer
from mvpqa.models.scoring.config import ScorerConfig
from tests.models.helpers import (
    CPU,
    EXAMPLES,
    ROBERTA,
    TEXTS,
    compute_scores_and_gradients,
    load_encoder,
    parametrize_families,
)


def compute_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


def test_products_are_accurate_despite_outlying_channels_and_tokens():
    torch.manual_seed(0)
    linear = FrozenLinear(torch.randn(40, 96), torch.randn(40))
    sample, inputs = torch.randn(2, 200, 96) + 300 * (torch.arange(96) == 5)
    inputs[7] += 1000 * torch.randn(96)
    error = Int8Linear(linear, sample)(inputs) - linear(inputs)
    signal = linear(inputs) - linear(sample).mean(0)
    assert (error.norm(dim=1) < 0.03 * signal.norm(dim=1)).all()


@parametrize_families
def test_only_the_layers_below_the_prefix_are_quantized(tiny_checkpoint, family):
    exact, quantized = (load_encoder(tiny_checkpoint(family), dtype) for dtype in (torch.float32, torch.int8))

    def compute_errors(tuned_layers):
        config = ScorerConfig("first+choice", 3, tuned_layers, 4)
        results = (compute_scores_and_gradients(encoder, config) for encoder in (quantized, exact))
        return [*map(compute_relative_error, *results)]

    assert max(compute_errors(3)) == 0
    assert all(0 < error < 0.15 for error in compute_errors(1))


def test_a_question_is_quantized_independently_of_its_batch(tiny_checkpoint):
    encoder = load_encoder(tiny_checkpoint("bert"), torch.int8)

    def encode(examples):
        batch = PackedBatch(examples, "first", CPU)
        return encoder(batch, encoder.embed(batch), 0, 1)

    differences = (torch.cat([encode([example]) for example in EXAMPLES]) - encode(EXAMPLES)).abs().amax(1)
    assert (differences < 1e-4).float().mean() > 0.98  # The others have a value on a rounding boundary.


@pytest.mark.slow
def test_pretrained_states_keep_the_differences_between_choices():
    examples, _ = RowTokenizer(load_tokenizer(ROBERTA), 512).encode_questions(TEXTS)
    batch = PackedBatch(examples, "first+choice", CPU)
    encoder = load_encoder(ROBERTA, torch.int8)

    def compute_differences():
        return batch.pool(encoder(batch, encoder.embed(batch), 0, 8)[batch.readout_indices]).diff(dim=0)

    actual = compute_differences()
    encoder.int8_layers = []
    assert 0 < compute_relative_error(actual, compute_differences()) < 0.15


def test_a_gpu_uses_its_own_precision_for_an_int8_model(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    assert [select_dtype("int8", torch.device(name)) for name in ("cpu", "cuda")] == [
        torch.int8,
        torch.bfloat16,
    ]
