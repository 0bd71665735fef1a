"""Loading of the train, dev and test questions that the `data` setting names."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.files import compute_fingerprint
from ..text.legacy import normalize_legacy_text
from .answers import AnswerFormat
from .benchmarks import BENCHMARKS
from .duplicates import group_duplicates
from .questions import Question
from .readers import read_question_files
from .tables import get_table_stem, is_table

logger = get_logger(__name__)

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "sample"

DEV_FRACTION = 0.15
# The usual split names, with the prefixes and suffixes of the benchmarks and Hugging Face.
_SPLIT_FILE_STEM = re.compile(
    r"(?:rs_|hellaswag_)?"
    r"(?:(?P<train>train|training)|(?P<dev>dev|val|valid|validation)|(?P<test>tests?))"
    r"(?:_rand_split(?:_no_answers)?|_hidden|_complete|-\d+-of-\d+)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dataset:
    name: str
    train: list[Question]
    dev: list[Question]
    # May be empty, or have no answers.
    test: list[Question]
    # Facts to retrieve from.
    book: tuple[str, ...] = ()
    # Whether the contexts are gold facts, which no real question comes with.
    is_oracle: bool = False
    # The training file's questions, if the dev set was held out of them.
    unsplit_questions: Sequence[Question] = ()
    # Whether the questions were generated from the graph, for `data=none`.
    is_generated: bool = False

    def get_labelled_split(self, split: str) -> list[Question]:
        questions = {"train": self.train, "dev": self.dev, "test": self.test}[split]
        if not questions or any(question.answer is None for question in questions):
            raise UserError(f"{self.name} has no {split} set with answers. `mvp predict` needs none")
        return questions


def get_sample_directory(data: str) -> Path | None:
    if data == "mke-sample":
        from .mke_sample import generate_sample

        return generate_sample()
    return SAMPLE_DIRECTORY if data == "sample" else None


def load_dataset(
    data: str,
    *,
    answer_format: AnswerFormat = "auto",
    encoding: str = "auto",
    columns: str = "auto",
    kept_columns: Collection[str] = (),
) -> Dataset:
    """Load `data`: a benchmark, a sample, a directory of train, dev and test files, or one labelled file."""
    if data == "none":
        raise UserError("data=none has only generated questions. Give labelled ones as data=FILE")
    if benchmark := BENCHMARKS.get(data):
        return Dataset(
            data, *benchmark.read_splits(), book=benchmark.read_book(), is_oracle=benchmark.is_oracle
        )
    path = get_sample_directory(data) or Path(data).expanduser()
    if not data or not path.exists():
        names = [*BENCHMARKS, "sample", "mke-sample"]
        hint = "".join(f" Did you mean {name}?" for name in get_close_matches(data.lower(), names, n=1))
        message = f"data={data} is not a file, directory or benchmark.{hint}"
        raise UserError(f"{message} The names are {', '.join(names)}")
    files = _find_split_files(path) if path.is_dir() else {"train": path}
    labelled = {file: split != "test" for split, file in files.items()}
    contents = read_question_files(
        labelled, answer_format=answer_format, encoding=encoding, columns=columns, kept_columns=kept_columns
    )
    splits = dict(zip(files, contents, strict=True))
    unsplit = [] if "dev" in splits else splits["train"]
    if unsplit:
        splits["train"], splits["dev"] = split_train_dev(unsplit, files["train"])
    name = path.resolve().name if path.is_dir() else get_table_stem(path)
    return Dataset(name, splits["train"], splits["dev"], splits.get("test", []), unsplit_questions=unsplit)


def _find_split_files(directory: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(filter(is_table, directory.iterdir())):
        match = _SPLIT_FILE_STEM.fullmatch(get_table_stem(path))
        if match and (split := match.lastgroup) and files.setdefault(split, path) != path:
            names = f"{files[split].name} and {path.name}"
            raise UserError(f"{directory}: {names} could both be the {split} set. Keep one")
    if "train" not in files:
        raise UserError(f"{directory} has no training file, such as train.csv or train.jsonl")
    return files


def split_train_dev(
    questions: list[Question], source: Path, max_dev_size: int = 10**9
) -> tuple[list[Question], list[Question]]:
    """Split `questions` into train and dev sets by their text alone, keeping near-duplicates together."""
    groups = group_duplicates(questions, by_answer=True)
    members = defaultdict(list)
    for question, group in zip(questions, groups, strict=True):
        members[group].append(question)
    if len(members) < 2:
        raise UserError(f"{source}: at least two different questions are needed to hold out a dev set")
    # A question with very many copies must not enlarge the dev set, and the dev set must not be empty.
    capacity = max(min(round(DEV_FRACTION * len(questions)), max_dev_size), min(map(len, members.values())))
    dev_groups = set()
    for group in sorted(members, key=lambda group: min(map(_get_split_rank, members[group]))):
        if len(members[group]) <= capacity:
            dev_groups.add(group)
            capacity -= len(members[group])
    train = [question for question, group in zip(questions, groups, strict=True) if group not in dev_groups]
    dev = [question for question, group in zip(questions, groups, strict=True) if group in dev_groups]
    logger.info(
        f"There is no dev file, so {len(dev):,} of the {len(questions):,} questions in {source} are held out"
    )
    return train, dev


def _get_split_rank(question: Question) -> tuple[str, str]:
    # Format 1's order comes first, so that a file without near-duplicates keeps its stored models' dev set.
    stem_hash = compute_fingerprint(normalize_legacy_text(question.stem))
    return stem_hash, compute_fingerprint(question.stem, sorted(question.choices), question.answer)
