"""Runs the GPU benchmarks in bf16, and replaces their tables in docs/speed.md. `make gpu-check` calls it.

It needs only torch, triton, transformers, peft and rich.
"""

import argparse
import gc
import io
import re
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mvpqa.models.encoder.backbone import select_device
from mvpqa.models.inputs.tokenization import Row
from mvpqa.models.scoring.scorer import ScorerInputs, predict_probabilities

from .report import print_table
from .shapes import XXLARGE
from .step import (
    PAPER_LENGTH,
    build_encoder,
    build_model,
    build_scorer,
    build_step,
    compare_steps,
    describe_setup,
    get_paper_sizes,
    load_questions,
    measure_seconds,
    parse_options,
)

_BATCH_TOKENS = (4096, 16384, 65536)
_PAGE_PATH = Path(__file__).parents[1] / "docs" / "speed.md"
_TABLES_PATTERN = re.compile(r"(?<=<!-- gpu-check -->\n).*(?=<!-- /gpu-check -->)", re.DOTALL)


def measure_memory(name: str, options: argparse.Namespace, device: torch.device, dtype: torch.dtype) -> None:
    """Print the peak GPU memory of a step, weights and optimizer state included."""
    prefix_length, paper_batch_size = get_paper_sizes(name)
    batch_size = options.batch_size or paper_batch_size
    encoder = build_encoder(build_model(name, options, device), device, dtype, "auto")
    scorer = build_scorer(encoder, prefix_length)
    step = build_step(encoder, scorer)
    rng = np.random.default_rng(0)
    rows = []
    for question_count, length in ((batch_size, 64), (1, PAPER_LENGTH), (batch_size, PAPER_LENGTH)):
        question = [Row(rng.integers(5, 1000, length, dtype=np.int32), 16, 18) for _ in range(4)]
        for checkpointed in (False, True):
            scorer.checkpointed = checkpointed
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            step_seconds = measure_seconds(partial(step, [question] * question_count), device)
            peaks = torch.cuda.max_memory_allocated() / 1e9, torch.cuda.max_memory_reserved() / 1e9
            rows.append((f"{question_count} x 4 x {length}", checkpointed, *peaks, step_seconds))
    header = ["Questions x rows x tokens", "Checkpointing", "Allocated GB", "Reserved GB", "Seconds"]
    print_table(f"Peak memory of a step of {name}: {describe_setup(encoder)}", header, rows)


def measure_prediction(
    name: str, options: argparse.Namespace, device: torch.device, dtype: torch.dtype
) -> None:
    """Print prediction's throughput and peak GPU memory for several values of `batch_tokens`."""
    encoder = build_encoder(build_model(name, options, device), device, dtype, "auto")
    scorer = build_scorer(encoder, get_paper_sizes(name)[0])
    inputs = ScorerInputs(load_questions(name, options)[:1221])  # The size of CommonsenseQA's dev set.

    def predict_all(batch_tokens: int) -> None:
        list(predict_probabilities([scorer], encoder, inputs, range(len(inputs)), batch_tokens))

    rows = []
    for batch_tokens in _BATCH_TOKENS:
        torch.cuda.reset_peak_memory_stats()
        throughput = len(inputs) / measure_seconds(partial(predict_all, batch_tokens), device)
        rows.append((batch_tokens, round(throughput), torch.cuda.max_memory_allocated() / 1e9))
    header = ["batch_tokens", "Questions a second", "Allocated GB"]
    print_table(f"Prediction with {name}: {describe_setup(encoder)}", header, rows)


def main() -> None:
    device = select_device("cuda")
    options = parse_options(["--trials", "8", "--steps", "10"])
    measurements = [
        (compare_steps, XXLARGE),
        (compare_steps, "FacebookAI/roberta-large"),
        (measure_memory, XXLARGE),
        (measure_prediction, XXLARGE),
    ]
    tables = f"\nPyTorch {torch.__version__}.\n"
    for measure, name in measurements:
        with redirect_stdout(io.StringIO()) as output:
            measure(name, options, device, torch.bfloat16)
        print(output.getvalue(), flush=True)
        tables += re.sub(r" +$", "", output.getvalue(), flags=re.MULTILINE)
        gc.collect()
    page = _PAGE_PATH.read_text(encoding="utf-8")
    _PAGE_PATH.write_text(_TABLES_PATTERN.sub(lambda _: tables, page), encoding="utf-8")


if __name__ == "__main__":
    main()
