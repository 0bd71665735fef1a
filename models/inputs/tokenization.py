"""Tokenization of questions into one row for each choice: the stem, the choice, then its knowledge."""

import hashlib
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Literal, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from ..errors import ModelError

# `separate` encodes each row independently. The other two join a question's rows in one sequence.
RowLayout = Literal["separate", "joint", "unimc"]
# `pair` is the tokenizer's template for two texts, and `prose` is one continuous text.
Template = Literal["auto", "pair", "prose"]
TokenIds = list[int]
# The token ids of a row's stem, choice and knowledge.
RowParts = Sequence[TokenIds]


class RowText(NamedTuple):
    stem: str
    choice: str
    knowledge: str = ""


@dataclass(frozen=True, slots=True)
class Row:
    tokens: np.ndarray
    choice_start: int  # Also the start of the second segment.
    choice_end: int
    layout: RowLayout = "separate"
    shared_suffix_length: int = 0
    truncated: tuple[str, ...] = ()  # The parts that were truncated in any row of this question.

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def choice_span(self) -> slice:
        """The span excludes what UniMC's rows share: the first row's start and the last row's stem."""
        start = self.choice_start - 1 if self.layout == "unimc" else 0
        return slice(start, len(self) - self.shared_suffix_length)


# The rows of one question's choices.
Example = Sequence[Row]


def count_tokens(example: Example) -> int:
    return sum(map(len, example))


def find_indistinguishable_choices(example: Example) -> list[list[int]]:
    """Return the groups of choices in `example`, by index, that have the same tokens."""
    groups: dict[bytes, list[int]] = {}
    for index, row in enumerate(example):
        groups.setdefault(row.tokens[row.choice_start : row.choice_end].tobytes(), []).append(index)
    return [group for group in groups.values() if len(group) > 1]


def hash_examples(examples: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        for row in example:
            digest.update(f"{len(row)} {row.choice_start} {row.layout}".encode() + row.tokens.tobytes())
    return digest.hexdigest()[:32]


class RowTokenizer:
    def __init__(
        self,
        tokenizer: Tokenizer,
        max_tokens: int,
        layout: RowLayout = "separate",
        template: Template = "auto",
    ) -> None:
        self.max_tokens = max_tokens
        self.layout: RowLayout = layout
        self.tokenizer = Tokenizer.from_str(tokenizer.to_str())
        # Some checkpoints enable both.
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        specials = {t.content: i for i, t in self.tokenizer.get_added_tokens_decoder().items() if t.special}
        self._special_pattern = re.compile("|".join(map(re.escape, specials)))
        self.special_ids = list(specials.values())
        self.mask_token_id = next((i for text, i in specials.items() if text in ("[MASK]", "<mask>")), None)
        if layout == "unimc" and self.mask_token_id is None:
            raise ModelError("layout=unimc needs a tokenizer with a mask token")

        pair = self.tokenizer.encode("a", "b")
        first, second = ([i for i, s in enumerate(pair.sequence_ids) if s == side] for side in (0, 1))
        self._bos = pair.ids[: first[0]]
        self._separator = pair.ids[first[-1] + 1 : second[0]]
        self._eos = self._knowledge_separator = pair.ids[second[-1] + 1 :]
        # RoBERTa's pair has a double separator, across which its frozen layers pass little information.
        prefers_prose = len(self._separator) > 1 if template == "auto" else template == "prose"
        self.is_prose = prefers_prose and layout != "unimc"
        if self.is_prose:
            self._knowledge_separator = self._separator
            self._separator = []
        elif layout == "unimc":
            self._separator = self._eos

    def tokenize(self, texts: Sequence[str]) -> list[TokenIds]:
        ids_by_text: dict[str, TokenIds] = {}
        # In chunks, because an encoding takes far more memory than its ids.
        for chunk in batched(dict.fromkeys(texts), 4096):
            # A "[SEP]" in user input is text. `encode_special_tokens` does not ensure that in DeBERTa-v2.
            escaped = [self._special_pattern.sub(lambda match: " ".join(match[0]), text) for text in chunk]
            encodings = self.tokenizer.encode_batch_fast(escaped, add_special_tokens=False)
            ids_by_text.update(zip(chunk, (encoding.ids for encoding in encodings), strict=True))
        return [ids_by_text[text] for text in texts]

    def encode_questions(self, questions: Sequence[Sequence[RowText]]) -> tuple[list[Example], Counter[str]]:
        """Return the examples for `questions`, and the number of rows in which each part was truncated."""
        texts = [_format_prose(text) if self.is_prose else text for rows in questions for text in rows]
        # Byte-level vocabularies contain most words only with a leading space.
        row_parts = zip(
            self.tokenize([text.stem for text in texts]),
            self.tokenize([f" {text.choice}" for text in texts]),
            self.tokenize([text.knowledge and f" {text.knowledge}" for text in texts]),
            strict=True,
        )
        total_truncations = Counter({"knowledge": 0, "stem": 0, "choice": 0})
        examples = []
        for question in questions:
            truncations = Counter[str]()
            example = self._build_example([next(row_parts) for _ in question], truncations)
            if truncations.total():
                total_truncations.update(truncations)
                example = [replace(row, truncated=tuple(+truncations)) for row in example]
            examples.append(example)
        return examples, total_truncations

    def encode_texts(self, texts: Sequence[str]) -> list[Row]:
        """Encode each of `texts` as a single segment, truncated on the right to `max_tokens`."""
        limit = self.max_tokens - len(self._bos) - len(self._eos)
        arrays = (np.array(self._bos + ids[:limit] + self._eos, np.int32) for ids in self.tokenize(texts))
        return [Row(tokens, len(tokens), len(tokens)) for tokens in arrays]

    def _build_example(self, rows: Sequence[RowParts], truncations: Counter[str]) -> Example:
        special_count = len(self._bos) + len(self._separator) + len(self._eos)
        if self.layout == "unimc":
            # Each choice has a mask token, and the stem appears once.
            rows = [(stem if index == 0 else [], *rest) for index, (stem, *rest) in enumerate(rows)]
            rows = self._truncate_rows(rows, special_count + len(rows), truncations)
            suffixes = [[]] * (len(rows) - 1) + [self._separator + rows[0][0] + self._eos]
            return [
                self._build_row([*self._bos * (index == 0), self.mask_token_id], row, suffix)
                for index, (row, suffix) in enumerate(zip(rows, suffixes, strict=True))
            ]
        if self.layout == "joint":
            rows = self._truncate_rows(rows, special_count * len(rows), truncations)
        else:
            rows = [self._truncate_rows([row], special_count, truncations)[0] for row in rows]
        return [self._build_row(self._bos + row[0] + self._separator, row, self._eos) for row in rows]

    def _build_row(self, prefix: list, parts: RowParts, suffix: TokenIds) -> Row:
        _, choice, knowledge = parts
        ids = prefix + choice + (self._knowledge_separator + knowledge if knowledge else []) + suffix
        shared_length = len(suffix) if self.layout == "unimc" else 0
        return Row(np.array(ids, np.int32), len(prefix), len(prefix + choice), self.layout, shared_length)

    def _truncate_rows(
        self, rows: Sequence[RowParts], special_count: int, truncations: Counter[str]
    ) -> Sequence[RowParts]:
        """Truncate `rows`, which form one sequence with `special_count` special tokens, to `max_tokens`."""
        budget = self.max_tokens - special_count
        separator_count = len(self._knowledge_separator) * len(rows)
        if sum(len(ids) for row in rows for ids in row) + separator_count <= budget:
            return rows
        if budget < len(rows):
            raise ModelError(
                f"{len(rows)} choices do not fit in max_tokens={self.max_tokens} with layout={self.layout}"
            )
        parts = dict(zip(RowText._fields, zip(*rows, strict=True), strict=True))
        for name in ("choice", "stem", "knowledge"):
            cap = _find_length_cap([*map(len, parts[name])], budget - separator_count * (name == "knowledge"))
            truncations[name] += sum(len(ids) > cap for ids in parts[name])
            # A stem is truncated on the left, because its question follows its context.
            parts[name] = tuple(t[max(len(t) - cap, 0) :] if name == "stem" else t[:cap] for t in parts[name])
            budget -= sum(map(len, parts[name]))
        return list(zip(*parts.values(), strict=True))


def _format_prose(text: RowText) -> RowText:
    """Format `text` so that its choice answers a stem that ends in "?", and completes any other stem."""
    stem = f"Q: {text.stem} A:" if text.stem.endswith("?") else text.stem
    return RowText(stem, text.choice + "." * text.choice[-1].isalnum(), text.knowledge)


def _find_length_cap(lengths: Sequence[int], budget: int) -> int:
    """Return the largest cap on each of `lengths` under which their sum is at most `budget`."""
    return bisect_right(range(1, max(lengths) + 1), budget, key=lambda cap: sum(min(n, cap) for n in lengths))
