"""The Triton path against PyTorch's. Without a GPU, Triton's interpreter runs the kernels."""

import math
import os
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from mvpqa.models.encoder.attention_selection import configure_attention
from mvpqa.models.encoder.backbone import load_tokenizer
from mvpqa.models.encoder.kernel_layout import BLOCK_SIZE, build_layout, round_to_bucket
from mvpqa.models.errors import ModelError
from mvpqa.models.inputs.packing import PackedBatch
from mvpqa.models.inputs.tokenization import RowTokenizer
from mvpqa.models.scoring.config import ScorerConfig
from mvpqa.models.scoring.scorer import ScorerInputs, predict_probabilities
from mvpqa.models.scoring.shared_pass import TrialBatch, score_together
from tests.models.helpers import (
    CPU,
    TEXTS,
    append_gradients,
    build_scorer,
    compute_scores_and_gradients,
    load_encoder,
    requires_gpu,
)
from tests.tiny import CONFIGS, build_random_examples, save_checkpoint

pytest.importorskip("triton", reason="PyTorch has Triton only on Linux")

from mvpqa.models.encoder import kernel_pass

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Rows of one, two and three blocks, one of which ends at a block's end and exceeds the relative positions.
EXAMPLES = build_random_examples([[70, 9], [BLOCK_SIZE, 41, 4]])
CONFIG = ScorerConfig("first+choice", 2, 2, BLOCK_SIZE + 3)
parametrize_kernel_families = pytest.mark.parametrize(
    "family", [name for name in CONFIGS if name != "modernbert"]
)
assert_agree = partial(assert_close, atol=3e-4, rtol=2e-3)


def load_kernel_encoder(name, dtype=torch.float32, device=DEVICE):
    encoder = load_encoder(name, dtype, device)
    encoder.kernel_pass = kernel_pass.KernelPass(encoder)
    return encoder


def assert_kernels_match_pytorch(name, config=CONFIG, examples=EXAMPLES, **options):
    expected = compute_scores_and_gradients(load_encoder(name), config, examples)
    actual = compute_scores_and_gradients(load_kernel_encoder(name), config, examples, **options)
    assert_agree(actual, expected, check_device=False)


class OperatorLog(TorchDispatchMode):
    """Records each operator that would launch a kernel, with the shapes of its arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if not (operator.is_view or "empty" in operator.__name__ or "view" in operator.__name__):
            self.calls.append((operator.__name__, [arg.shape for arg in args if torch.is_tensor(arg)]))
        return operator(*args, **kwargs or {})


@pytest.fixture
def launch_counts(monkeypatch):
    """Counts the kernels' launches instead of running them, as tensors on the meta device have no values."""
    from mvpqa.models.encoder import triton_attention

    counts = Counter()

    class CountingKernel(str):
        def __getitem__(self, grid):
            return lambda *_, **__: counts.update([(str(self), grid)])

    for name in ("forward_kernel", "token_backward_kernel", "prefix_backward_kernel"):
        monkeypatch.setattr(triton_attention, name, CountingKernel(name))
    return counts


@parametrize_kernel_families
def test_scores_and_gradients_match_pytorch(tiny_checkpoint, family):
    assert_kernels_match_pytorch(tiny_checkpoint(family))


@pytest.mark.parametrize("terms", [["c2p"], ["p2c"]])
def test_each_relative_term_matches_pytorch_alone(tmp_path, terms):
    sizes = {"hidden_size": 48, "num_attention_heads": 2}  # The head size is not a power of two.
    assert_kernels_match_pytorch(save_checkpoint("deberta-v1", tmp_path, pos_att_type=terms, **sizes))


def test_checkpointing_and_frozen_lower_layers_match_pytorch(tiny_checkpoint):
    config = ScorerConfig("first", 3, 2, 4)
    assert_kernels_match_pytorch(tiny_checkpoint("deberta-v2"), config, checkpointed=True)


@pytest.mark.parametrize(("layout", "expected_name"), [("joint", "triton"), ("unimc", "torch")])
def test_joint_layouts_match_pytorch(tiny_checkpoint, layout, expected_name):
    name = tiny_checkpoint("deberta-v3")
    examples, _ = RowTokenizer(load_tokenizer(name), 512, layout).encode_questions(TEXTS)
    assert load_kernel_encoder(name).get_attention_name(layout) == expected_name
    assert_kernels_match_pytorch(name, ScorerConfig("first", 2, 2, 5), examples)


@pytest.mark.parametrize("load", [partial(load_encoder, device=DEVICE), load_kernel_encoder])
def test_trials_in_one_pass_match_separate_passes_beside_a_diverged_trial(tiny_checkpoint, load):
    name = tiny_checkpoint("deberta-v2")
    encoder = load(name)
    inputs = ScorerInputs(build_random_examples([[35, 9], [12, 6, 4], [7, 20]]))
    configs = [ScorerConfig("first+choice", 2, 2, length) for length in (3, 5, 34)]
    scorers = [build_scorer(encoder, config) for config in configs]
    scorers[1].prefix.table.data.fill_(math.nan)
    indices = [[0, 1], [1], [2]]
    scores = score_together(encoder, [*map(TrialBatch, scorers, [inputs] * 3, indices)])
    assert scores[1].isnan().all()
    torch.stack([part[:, 0].sum() for part in scores]).sum().backward()
    for number in (0, 2):
        expected_scorer = build_scorer(expected_encoder := load_encoder(name), configs[number])
        expected_scores = expected_scorer(expected_encoder, inputs, indices[number])
        expected_scores[:, 0].sum().backward()
        assert_agree(scores[number].cpu(), expected_scores)
        for actual, expected in zip(scorers[number].parameters(), expected_scorer.parameters(), strict=True):
            assert_agree(actual.grad.cpu(), expected.grad)


def test_buckets_are_few_and_pad_at_most_an_eighth():
    buckets = {count: round_to_bucket(count) for count in range(1, 2**14 + 1)}
    assert all(count <= bucket <= max(count + 127, count * 9 / 8) for count, bucket in buckets.items())
    assert len(set(buckets.values())) == 40


@pytest.mark.parametrize("lengths", [[[4] * 26] * 9, [[512, 33]], [[5, 5]]])
def test_blocks_cover_each_token_once(lengths):
    batch = PackedBatch(build_random_examples(lengths), "first", CPU)
    blocks, trials, _ = build_layout(batch, [7])
    tokens = [start + i for start, length, offset, _ in blocks for i in range(length)[offset:][:BLOCK_SIZE]]
    assert tokens == [*range(token_count := sum(map(sum, lengths)))]
    assert trials.tolist() == [[0, token_count, 7]]


@pytest.mark.parametrize("checkpointed", [False, True])
def test_captured_layers_have_static_shapes_and_the_step_reads_no_value(
    tiny_checkpoint, launch_counts, monkeypatch, checkpointed
):
    """On the meta device, an operation that would synchronise a GPU raises."""
    encoder = load_kernel_encoder(tiny_checkpoint("deberta-v2"), torch.bfloat16, "meta")
    scorer = build_scorer(encoder, ScorerConfig("first+choice", 3, 3, 4), checkpointed=checkpointed)
    run_layers = encoder.kernel_pass.run_layers
    traces = []

    def trace_layers(*arguments):
        launch_counts.clear()
        with OperatorLog() as log:
            states = run_layers(*arguments)
            torch.autograd.grad(states, arguments[-1], states)
        traces.append((log.calls, launch_counts.copy()))
        return run_layers(*arguments)

    monkeypatch.setattr(encoder.kernel_pass, "run_layers", trace_layers)
    for lengths in ([[70, 66, 9], [5, 41]], [[20] * 4] * 3, [[200, 100]]):
        scorer(encoder, ScorerInputs(build_random_examples(lengths)), range(len(lengths))).sum().backward()
    assert traces[0] == traces[1] != traces[2]
    assert scorer.prefix.table.grad.shape == (3, 2, 4, 32)


def test_a_deberta_layer_launches_a_third_of_the_operators_of_pytorchs_path(tiny_checkpoint, launch_counts):
    def count_launches(encoder, depth):
        launch_counts.clear()
        scorer = build_scorer(encoder, ScorerConfig("first", depth, depth, 4))
        with OperatorLog() as log:
            scorer(encoder, ScorerInputs(EXAMPLES), [0, 1]).sum().backward()
        return len(log.calls) + launch_counts.total()

    name = tiny_checkpoint("deberta-v2")
    encoders = load_encoder(name, torch.bfloat16, "meta"), load_kernel_encoder(name, torch.bfloat16, "meta")
    encoders[0].forward = partial(encoders[0].forward, fused=True)
    torch_count, triton_count = (
        count_launches(encoder, 3) - count_launches(encoder, 2) for encoder in encoders
    )
    assert 3 * triton_count <= torch_count


def test_start_up_check_accepts_the_kernels(tiny_checkpoint):
    encoder = load_encoder(tiny_checkpoint("deberta-v2"), device=DEVICE)
    for attention, expected_name in (("triton", "triton"), ("torch", "torch")):
        configure_attention(encoder, attention)
        assert encoder.get_attention_name("separate") == expected_name
    configure_attention(encoder, "auto")
    assert encoder.get_attention_name("separate") == ("triton" if DEVICE == "cuda" else "torch")


def test_start_up_check_rejects_a_kernel_that_disagrees(tiny_checkpoint, monkeypatch, caplog):
    def attend_to_own_token(index, qkv, bias, prefix, head_count):
        return qkv.chunk(3, 1)[2] + (0 if prefix is None else prefix.mean())

    monkeypatch.setattr(kernel_pass, "_attend", attend_to_own_token)
    encoder = load_encoder(tiny_checkpoint("bert"), device=DEVICE)
    with pytest.raises(ModelError, match="attention=triton cannot be used: its results differ"):
        configure_attention(encoder, "triton")
    assert encoder.get_attention_name("separate") == "torch"
    if DEVICE == "cuda":
        configure_attention(encoder, "auto")
        assert encoder.get_attention_name("separate") == "torch"
        assert "Triton's failed its check" in caplog.text


def test_triton_on_a_cpu_needs_the_interpreter(tiny_checkpoint, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(ModelError, match="it needs a GPU"):
        configure_attention(load_encoder(tiny_checkpoint("bert")), "triton")


@pytest.mark.slow
def test_kernels_compile_for_a100_and_h100(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.models.compile_kernels"]
    lines = subprocess.check_output(
        command, env=environment, text=True, cwd=Path(__file__).parents[3]
    ).splitlines()
    assert {line.split()[0] for line in lines} == {"sm_80", "sm_90"}
    # Every GPU since Ampere gives a block at least 99 KB of shared memory.
    assert max(int(line.split()[-1]) for line in lines) <= 99 * 1024


@requires_gpu
@parametrize_kernel_families
@pytest.mark.parametrize("checkpointed", [False, True])
def test_graph_replays_match_pytorch_across_buckets(tiny_checkpoint, family, checkpointed):
    encoders = load_kernel_encoder(tiny_checkpoint(family)), load_encoder(tiny_checkpoint(family))
    scorers = [build_scorer(encoder, CONFIG, checkpointed=checkpointed) for encoder in encoders]
    for seed, lengths in enumerate([[[70, 9], [30, 41]], [[200, 150]], [[20] * 4] * 2, [[90] * 4]]):
        inputs = ScorerInputs(build_random_examples(lengths, seed))
        indices = range(len(lengths))
        results = []
        for scorer, encoder in zip(scorers, encoders, strict=True):
            scorer.prefix.table.data *= 1.1
            predictions = dict(predict_probabilities([scorer], encoder, inputs, indices, 4096))
            results.append(
                (append_gradients(scorer, scorer(encoder, inputs, indices).flatten()), predictions)
            )
        assert_agree(*results, check_device=False)
    assert encoders[0].kernel_pass._graphs.replay_count >= 4 * 3


@requires_gpu
@parametrize_kernel_families
def test_a_graphed_bf16_step_is_close_to_fp32_and_never_synchronises(tiny_checkpoint, family):
    encoder = load_encoder(tiny_checkpoint(family), torch.bfloat16, "cuda")
    configure_attention(encoder, "triton")
    expected = compute_scores_and_gradients(load_encoder(tiny_checkpoint(family)), CONFIG, EXAMPLES)
    for actual, value in zip(compute_scores_and_gradients(encoder, CONFIG, EXAMPLES), expected, strict=True):
        assert (actual.cpu() - value).norm() < 0.15 * value.norm()
    scorer = build_scorer(encoder, CONFIG)
    torch.cuda.set_sync_debug_mode("error")
    try:
        scorer(encoder, ScorerInputs(EXAMPLES), [0, 1])[:, :2].sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_rotary_positions_are_refused_by_name(tiny_checkpoint):
    with pytest.raises(ModelError, match="no rotary positions"):
        configure_attention(load_encoder(tiny_checkpoint("modernbert")), "triton")
