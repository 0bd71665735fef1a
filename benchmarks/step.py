"""Times a training step with every layer tuned, interleaved with a baseline's on the same batches.

With no --graph it needs only torch, transformers and peft: weights are random at the real shapes, and rows
are random with about the lengths of CommonsenseQA's. It runs on the GPU if there is one.
"""

import argparse
import copy
import gc
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import distributed
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy
from torch.nn.modules.module import register_module_forward_pre_hook
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from mvpqa.infra.engine import initialize_engine
from mvpqa.models.encoder.allocator import configure_allocator
from mvpqa.models.encoder.attention_selection import Attention, configure_attention
from mvpqa.models.encoder.backbone import get_device_name, select_device, select_dtype
from mvpqa.models.encoder.encoder import Encoder
from mvpqa.models.encoder.families import pack_encoder
from mvpqa.models.encoder.linear import FrozenLinear, apply_linear
from mvpqa.models.inputs.tokenization import Example, Row, count_tokens
from mvpqa.models.scoring.config import ScorerConfig
from mvpqa.models.scoring.prefix import build_prefix
from mvpqa.models.scoring.scorer import Scorer, ScorerInputs
from mvpqa.models.scoring.shared_pass import TrialBatch, score_together

from .peers import PeftScorer, StockScorer, get_trainable_parameters
from .report import print_ratios, time_call
from .shapes import BACKBONE_CONFIGS, MINILM, XXLARGE

Step = Callable[[Sequence[Example]], None]
PAPER_LENGTH = 400
_BACKENDS_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_GPU_REPEAT_COUNT = 3


def build_random_questions(count: int = 2048) -> list[Example]:
    rng = np.random.default_rng(0)

    def build_question(stem_length: int) -> Example:
        lengths = stem_length + rng.normal(24, 6, 5).clip(5).astype(int)
        return [Row(rng.integers(5, 1000, n, dtype=np.int32), stem_length, stem_length + 2) for n in lengths]

    return [build_question(int(stem_length)) for stem_length in rng.lognormal(2.85, 0.35, count)]


def compute_loss(scores: torch.Tensor) -> torch.Tensor:
    return cross_entropy(scores, torch.zeros(len(scores), dtype=torch.long, device=scores.device))


def build_update(module: torch.nn.Module) -> Callable[[], None]:
    """Return a function that clips the gradients of `module` and applies them, with no engine."""
    weights = get_trainable_parameters(module)
    optimizer = torch.optim.AdamW(weights, lr=1e-4, fused=True)

    def apply_update() -> None:
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return apply_update


def build_peer_step(module: torch.nn.Module, min_length: int = 0) -> Step:
    apply_update = build_update(module)

    def run_step(batch: Sequence[Example]) -> None:
        compute_loss(module(batch, min_length)).backward()
        apply_update()

    return run_step


def get_paper_sizes(name: str) -> tuple[int, int]:
    """Return the paper's prefix length and batch size for the backbone `name`."""
    return (120, 2) if name == XXLARGE else (100, 8)


def build_model(name: str, options: argparse.Namespace, device: torch.device) -> Any:
    loader: Any = AutoModel if name == XXLARGE else AutoModelForSequenceClassification
    if options.graph and name != XXLARGE:
        return loader.from_pretrained(name, num_labels=1)
    depth = {"num_hidden_layers": options.layers} if options.layers else {}
    with device:
        return loader.from_config(AutoConfig.for_model(**BACKBONE_CONFIGS[name] | depth, num_labels=1))


def load_questions(name: str, options: argparse.Namespace) -> Sequence[Example]:
    if not options.graph:
        return build_random_questions()
    from .real_questions import load_commonsense_qa

    return load_commonsense_qa(options.graph, MINILM if name == XXLARGE else name)[0].examples


def build_scorer(encoder: Encoder, prefix_length: int, *, checkpointed: bool = False) -> Scorer:
    depth = len(encoder.layers)
    prefix = build_prefix("table", depth, prefix_length, encoder.hidden_size)
    config = ScorerConfig("first", depth, depth, prefix_length)
    return Scorer(config, prefix, encoder.hidden_size, checkpointed=checkpointed).to(encoder.device)


def build_encoder(model: Any, device: torch.device, dtype: torch.dtype, attention: Attention) -> Encoder:
    encoder = pack_encoder(copy.deepcopy(model.base_model)).to(device, dtype)
    configure_attention(encoder, attention)
    return encoder


def build_step(encoder: Encoder, *scorers: Scorer) -> Step:
    """Return mvpqa's step, under the DeepSpeed engine if it is installed. `scorers` split each batch."""
    if find_spec("deepspeed"):
        optimizers = [torch.optim.AdamW(scorer.parameters(), lr=1e-4, fused=True) for scorer in scorers]
        engines = [
            initialize_engine(*pair, encoder.device, 1.0) for pair in zip(scorers, optimizers, strict=True)
        ]
        run_backward, updates = engines[0].backward, [engine.step for engine in engines]
    else:
        run_backward, updates = torch.Tensor.backward, [*map(build_update, scorers)]

    def run_step(batch: Sequence[Example]) -> None:
        trials = [
            TrialBatch(scorer, ScorerInputs(batch), range(index, len(batch), len(scorers)))
            for index, scorer in enumerate(scorers)
        ]
        run_backward(torch.stack([*map(compute_loss, score_together(encoder, trials))]).sum())
        for apply_update in updates:
            apply_update()

    return run_step


def build_peer_steps(
    model: Any, prefix_length: int, device: torch.device, dtype: torch.dtype
) -> tuple[Step, Step]:
    """Return the baseline's steps for `model` with dynamic padding, and with the paper's fixed padding."""
    is_deberta = model.config.model_type == "deberta-v2"
    peer = (StockScorer(model.to(dtype)) if is_deberta else PeftScorer(model.to(dtype), prefix_length)).to(
        device
    )
    for weight in get_trainable_parameters(peer):
        weight.data = weight.data.float()
    return build_peer_step(peer), build_peer_step(peer, PAPER_LENGTH)


def measure_seconds(function: Callable[[], object], device: torch.device) -> float:
    """Time `function`. On a GPU, return the median of synchronised calls that follow a warm-up call.

    The warm-up has the same shapes, so kernel loading and cuDNN's and cuBLAS's planning are not timed.
    """
    if device.type != "cuda":
        return time_call(function)

    def run_synchronised() -> None:
        function()
        torch.cuda.synchronize()

    run_synchronised()
    return float(np.median([time_call(run_synchronised) for _ in range(_GPU_REPEAT_COUNT)]))


def measure_products(step: Step, batch: Sequence[Example], device: torch.device) -> float:
    """Time the linear layers' forward and backward matrix products of one step, with nothing between them."""
    calls = []

    def record_products(module: torch.nn.Module, arguments: tuple[Any, ...]) -> None:
        if isinstance(module, FrozenLinear):
            inputs = arguments[0]
            outputs = arguments[1] if len(arguments) > 1 else slice(None)
            weight = module.weight[outputs]
            calls.append((inputs.shape, weight, module.bias[outputs]))
            if inputs.requires_grad:
                calls.append(((len(inputs), len(weight)), weight.T, None))

    with register_module_forward_pre_hook(record_products):
        step(batch)
    inputs = {shape: torch.randn(shape, device=device, dtype=weight.dtype) for shape, weight, _ in calls}

    def run_products() -> None:
        for shape, weight, bias in calls:
            apply_linear(inputs[shape], weight, bias)

    return measure_seconds(run_products, device)


def describe_setup(encoder: Encoder) -> str:
    device_name = get_device_name(encoder.device)
    attention = encoder.get_attention_name("separate")
    return f"{len(encoder.layers)} layers, {encoder.dtype}, attention={attention}, {device_name}"


def compare_steps(name: str, options: argparse.Namespace, device: torch.device, dtype: torch.dtype) -> None:
    prefix_length, paper_batch_size = get_paper_sizes(name)
    batch_size = options.batch_size or paper_batch_size
    model = build_model(name, options, device)
    questions = load_questions(name, options)
    encoder = torch_encoder = build_encoder(model, device, dtype, "auto")
    if encoder.kernel_pass:
        torch_encoder = build_encoder(model, device, dtype, "torch")
    mvpqa_step, torch_step = (build_step(e, build_scorer(e, prefix_length)) for e in (encoder, torch_encoder))
    dynamic_step, fixed_length_step = build_peer_steps(model, prefix_length, device, dtype)

    def measure_peer(step: Step, batch: Sequence[Example]) -> float:
        """Time `step` on `batch`. On a GPU, return the time of its faster attention backend."""
        default_seconds = measure_seconds(partial(step, batch), device)
        if device.type != "cuda" or name == XXLARGE:
            return default_seconds
        with sdpa_kernel(_BACKENDS_WITHOUT_CUDNN):
            return min(default_seconds, measure_seconds(partial(step, batch), device))

    order = np.random.default_rng(0).permutation(len(questions))
    *batches, warmup_batch = (
        [questions[index] for index in order[start : start + batch_size]]
        for start in range(0, (options.steps + 1) * batch_size, batch_size)
    )
    sorted_questions = sorted(questions, key=lambda question: max(map(len, question)))
    starts = ((np.arange(options.steps) + 0.5) / options.steps * (len(questions) - batch_size)).astype(int)
    sorted_batches = [sorted_questions[start : start + batch_size] for start in starts]
    for step in (mvpqa_step, dynamic_step):
        step(warmup_batch)
    samples = [
        (
            measure_seconds(partial(mvpqa_step, batch), device),
            measure_peer(dynamic_step, batch),
            measure_peer(dynamic_step, sorted_batch),
            measure_products(torch_step, batch, device),
        )
        for batch, sorted_batch in zip(batches, sorted_batches, strict=True)
    ]
    mvpqa_seconds, dynamic_seconds, sorted_seconds, product_seconds = np.mean(samples, axis=0).tolist()
    token_count = sum(count_tokens(question) for batch in batches for question in batch)
    token_ratio = token_count / sum(count_tokens(question) for batch in sorted_batches for question in batch)
    peer = "stock transformers" if name == XXLARGE else "PEFT"
    times = {
        "mvpqa": mvpqa_seconds,
        f"{peer}, dynamic padding": dynamic_seconds,
        f"{peer}, length-sorted batches, for as many tokens": sorted_seconds * token_ratio,
        "mvpqa's matrix products alone": product_seconds,
    }
    if encoder.kernel_pass:
        seconds = [measure_seconds(partial(torch_step, batch), device) for batch in batches]
        times["mvpqa with attention=torch"] = float(np.mean(seconds))
    if options.trials > 1:
        shared_step = build_step(
            encoder, *(build_scorer(encoder, prefix_length) for _ in range(options.trials))
        )
        # Each pass has consecutive batches, so every batch is timed equally often.
        passes = [
            [q for batch in (batches * options.trials)[start:][: options.trials] for q in batch]
            for start in range(len(batches))
        ]
        seconds = [measure_seconds(partial(shared_step, batch), device) for batch in passes]
        times[f"mvpqa, for each of {options.trials} trials in a pass"] = (
            float(np.mean(seconds)) / options.trials
        )
    if options.pad_to_400:
        times[f"{peer}, padded to 400 (one step)"] = measure_peer(fixed_length_step, batches[0])
    engine_name = f"DeepSpeed on {distributed.get_backend()}" if find_spec("deepspeed") else "no engine"
    details = f"prefix {prefix_length}, {token_count // options.steps} tokens, {engine_name}"
    print_ratios(f"A step of {name}: {details}, {describe_setup(encoder)}", times)


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "backbones", nargs="*", default=list(BACKBONE_CONFIGS), help=", ".join(BACKBONE_CONFIGS)
    )
    parser.add_argument("--graph", help="use real weights, and CommonsenseQA with knowledge from this graph")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch-size", type=int, help="the paper's by default")
    parser.add_argument("--layers", type=int, help="fewer layers, for random weights")
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])
    parser.add_argument("--pad-to-400", action="store_true")
    parser.add_argument("--trials", type=int, default=1, help="also time this many trials in one pass")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(arguments)
    device = select_device()
    configure_allocator()  # The baselines benefit too.
    for name in options.backbones:
        compare_steps(name, options, device, select_dtype(options.precision, device))
        gc.collect()  # The engine has reference cycles, which would keep this backbone in memory.
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
