"""The public benchmarks: their official files, and the readers of their train, dev and test sets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...infra.downloads import Download, fetch_archive, fetch_file, find_in_mirror, get_downloads_directory
from ...infra.errors import UserError
from .questions import Question
from .readers import read_questions
from .text_files import read_lines

Splits = tuple[list[Question], list[Question], list[Question]]

# The bucket's name is spelled this way.
_CSQA_URL = "https://s3.amazonaws.com/commensenseqa"
_CSQA_TRAIN = Download(
    f"{_CSQA_URL}/train_rand_split.jsonl", "58ffa3c8472410e24b8c43f423d89c8a003d8284698a6ed7874355dedd09a2fb"
)
_CSQA_DEV = Download(
    f"{_CSQA_URL}/dev_rand_split.jsonl", "3210497fdaae614ac085d9eb873dd7f4d49b6f965a93adadc803e1229fd8a02a"
)
_CSQA_TEST = Download(
    f"{_CSQA_URL}/test_rand_split_no_answers.jsonl",
    "b426896d71a9cd064cf01cfaf6e920817c51701ef66028883ac1af2e73ad5f29",
)
_CSQA_INHOUSE_IDS = Download(
    "https://raw.githubusercontent.com/michiyasunaga/qagnn/53eb88998e3365b19239a77ba4038042ca0a449a"
    "/data/csqa/inhouse_split_qids.txt",
    "bc24a08c60927c72510e2f046929178b6baf9f9b26b3ac103b63bcff8f4d1d6b",
)
_OBQA = Download(
    "https://s3-us-west-2.amazonaws.com/ai2-website/data/OpenBookQA-V1-Sep2018.zip",
    "82368cf05df2e3b309c17d162e10b888b4d768fad6e171e0a041954c8553be46",
)
_SIQA = Download(
    "https://storage.googleapis.com/ai2-mosaic/public/socialiqa/socialiqa-train-dev.zip",
    "ee073914a0fc33265cfbcfc50ec20df9b2e07809c3f420f599138d1f394ef5c3",
)
_PIQA = Download(
    "https://storage.googleapis.com/ai2-mosaic/public/physicaliqa/physicaliqa-train-dev.zip",
    "54d32a04f59a7e354396f321723c8d7ec35cc6b08506563d8d1ffcc15ce98ddd",
)
_PIQA_TEST = Download(
    "https://yonatanbisk.com/piqa/data/tests.jsonl",
    "402f1e2e61347db773e6e5e0a6b24f97396b59f6fd046dcdcbc12f483ac8553b",
)
# No checksums are known, so the URL pins one revision.
_HELLASWAG_URL = (
    "https://huggingface.co/datasets/Rowan/hellaswag/resolve/218ec52e09a7e7462a5400043bb9a69a41d06b76"
)
_RIDDLESENSE_URL = "https://inklab.usc.edu/RiddleSense/"
_RIDDLESENSE_FILES = ("rs_train.jsonl", "rs_dev.jsonl", "rs_test_hidden.jsonl")


@dataclass(frozen=True)
class Benchmark:
    read_splits: Callable[[], Splits]
    read_book: Callable[[], tuple[str, ...]] = tuple
    is_oracle: bool = False


def _read_splits(train: Path, dev: Path, test: Path | None = None, *, gold_fact: bool = False) -> Splits:
    read = partial(read_questions, gold_fact=gold_fact)
    return read(train, require_answers=True), read(dev, require_answers=True), read(test) if test else []


def _read_csqa() -> Splits:
    return _read_splits(fetch_file(_CSQA_TRAIN), fetch_file(_CSQA_DEV), fetch_file(_CSQA_TEST))


def _read_csqa_inhouse() -> Splits:
    # The official test answers are hidden, so Lin et al. hold out part of the training set.
    train, dev, _ = _read_splits(fetch_file(_CSQA_TRAIN), fetch_file(_CSQA_DEV))
    train_ids = {line.strip() for line in read_lines(fetch_file(_CSQA_INHOUSE_IDS))}
    return [q for q in train if q.id in train_ids], dev, [q for q in train if q.id not in train_ids]


def _fetch_obqa_directory() -> Path:
    return fetch_archive(_OBQA) / "OpenBookQA-V1-Sep2018" / "Data"


def _read_obqa(*, gold_fact: bool = False) -> Splits:
    directory = _fetch_obqa_directory()
    template = "Additional/{}_complete.jsonl" if gold_fact else "Main/{}.jsonl"
    paths = [directory / template.format(split) for split in ("train", "dev", "test")]
    return _read_splits(*paths, gold_fact=gold_fact)


def _read_obqa_book() -> tuple[str, ...]:
    lines = read_lines(_fetch_obqa_directory() / "Main" / "openbook.txt")
    return tuple(line.strip().strip('"') for line in lines)


def _read_siqa() -> Splits:
    directory = fetch_archive(_SIQA) / "socialiqa-train-dev"
    return _read_splits(directory / "train.jsonl", directory / "dev.jsonl")


def _read_piqa() -> Splits:
    directory = fetch_archive(_PIQA) / "physicaliqa-train-dev"
    return _read_splits(directory / "train.jsonl", directory / "dev.jsonl", fetch_file(_PIQA_TEST))


def _read_hellaswag() -> Splits:
    names = [f"{split}-00000-of-00001.parquet" for split in ("train", "validation", "test")]
    return _read_splits(*(fetch_file(Download(f"{_HELLASWAG_URL}/data/{name}", None)) for name in names))


def _read_riddlesense() -> Splits:
    paths = [find_in_mirror(name) or get_downloads_directory() / name for name in _RIDDLESENSE_FILES]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise UserError(
            "RiddleSense is for non-commercial research, and its authors ask each user to accept their "
            f"terms. Do so at {_RIDDLESENSE_URL}, then put {', '.join(missing)} in "
            f"{get_downloads_directory()}, or in a directory that MVP_MIRROR names."
        )
    return _read_splits(*paths)


BENCHMARKS = {
    "csqa": Benchmark(_read_csqa),
    "csqa-inhouse": Benchmark(_read_csqa_inhouse),
    "obqa": Benchmark(_read_obqa),
    "obqa-book": Benchmark(_read_obqa, _read_obqa_book),
    "obqa-oracle": Benchmark(partial(_read_obqa, gold_fact=True), is_oracle=True),
    "siqa": Benchmark(_read_siqa),
    "piqa": Benchmark(_read_piqa),
    "riddlesense": Benchmark(_read_riddlesense),
    "hellaswag": Benchmark(_read_hellaswag),
}
