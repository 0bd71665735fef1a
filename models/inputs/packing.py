"""A batch of concatenated rows with no padding, and the indices that attention needs to unpack it.

All indices are computed on the host, so that the layer loop never synchronises with the device.
Attention runs within a sequence, which is one row, or in the joint layouts all rows of a question.

Shapes, here and in the other modules: T tokens, R rows or sequences, L tokens in a padded one, Q queries in
one, D hidden size, H heads, d = D / H, P prefix length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from .tokenization import Example, Row, count_tokens

# The head's input: a row's first token, the mean over its stem or its choice, or UniMC's mask token.
Readout = Literal["first", "first+choice", "first+stem+choice", "mask"]

# On a CPU, attention runs on groups of rows of similar length, each small enough for the processor's cache.
_MIN_GROUP_SLOTS = 256
_MAX_GROUP_SLOTS = 1024
_MIN_LENGTH_RATIO = 0.85
# oneDNN compiles a kernel for each new shape, so the packed length is rounded up to a multiple of this.
_LENGTH_MULTIPLE = 16


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy `tensor` without waiting for the device, which a copy from pageable memory may do."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def pad_to_multiple(values: Tensor) -> Tensor:
    """Append zero rows to `values`. No token attends to them, and their hidden states are discarded."""
    pad_count = -len(values) % _LENGTH_MULTIPLE
    return torch.cat([values, values.new_zeros(pad_count, *values.shape[1:])]) if pad_count else values


@dataclass(frozen=True)
class GridIndex:
    """Converts between [T, C x d] and the groups' [C, R, L, d], flattened to rows of d, for C columns."""

    token_count: int
    column_count: int
    token_indices: Tensor
    slot_indices: Tensor
    mask: Tensor

    def to_grid(self, packed: Tensor) -> Tensor:
        return packed.reshape(len(packed) * self.column_count, -1).index_select(0, self.token_indices)

    def to_packed(self, padded: Tensor) -> Tensor:
        return padded.index_select(0, self.slot_indices).view(len(self.slot_indices) // self.column_count, -1)


@dataclass(frozen=True)
class Grid:
    """Arranges selected tokens in padded slots, with one [R, L] matrix for each group of sequences."""

    token_count: int
    shapes: list[tuple[int, int]]  # R and L of each group.
    token_indices: Tensor  # The token in each slot. Padding repeats its row's last token.
    slot_indices: Tensor  # The slot of each token, after `pad_to_multiple`.
    mask: Tensor  # False for padding.
    position_ids: Tensor  # The position of each slot's token in its sequence.
    choice_ids: Tensor | None  # If choices must not attend to each other: each slot's row, or -1 if shared.
    _index_cache: dict[int, GridIndex] = field(default_factory=dict)

    def get_index(self, column_count: int) -> GridIndex:
        if column_count not in self._index_cache:
            self._index_cache[column_count] = self._build_index(column_count)
        return self._index_cache[column_count]

    def _build_index(self, column_count: int) -> GridIndex:
        columns = torch.arange(column_count, device=self.mask.device)[:, None, None]
        token_groups = self.split_groups(self.token_indices)
        token_indices = torch.cat([(group * column_count + columns).flatten() for group in token_groups])
        mask = torch.cat([m.expand(column_count, -1, -1).flatten() for m in self.split_groups(self.mask)])
        slots = torch.arange(len(token_indices), device=self.mask.device)
        slot_groups = slots.split([column_count * group.numel() for group in token_groups])
        slots = torch.cat([group.view(column_count, -1).T for group in slot_groups])[self.slot_indices]
        return GridIndex(self.token_count, column_count, token_indices, slots.flatten(), mask[:, None])

    def split_groups(self, slot_values: Tensor) -> list[Tensor]:
        groups = slot_values.split([row_count * length for row_count, length in self.shapes])
        return [group.unflatten(0, shape) for group, shape in zip(groups, self.shapes, strict=True)]


class PackedBatch:
    def __init__(
        self,
        examples: Sequence[Example],
        readout: Readout,
        device: torch.device,
        trial_sizes: Sequence[int] = (),
    ) -> None:
        """`trial_sizes` splits `examples` among trials, each of which has its own prefix."""
        self.readout = readout
        self.device = device
        self.rows: list[Row] = [row for example in examples for row in example]
        self._choice_counts = np.array([len(example) for example in examples])
        self._row_ids = np.repeat(np.arange(len(self.rows)), [len(row) for row in self.rows])
        self._question_ids = np.repeat(np.arange(len(examples)), self._choice_counts)[self._row_ids]
        self._sequence_ids = self._row_ids if self.rows[0].layout == "separate" else self._question_ids
        self._position_ids = enumerate_segments(self._sequence_ids)
        offsets = enumerate_segments(self._row_ids)
        bounds = [(r.choice_start, r.choice_end, r.choice_span.start, r.choice_span.stop) for r in self.rows]
        choice_start, choice_end, span_start, span_end = np.array(bounds)[self._row_ids].T
        self._is_second_segment = offsets >= choice_start
        self._choice_ids = None
        masks = {
            "first": offsets == span_start,
            "mask": offsets == span_start,
            "stem": (offsets > span_start) & (offsets < choice_start),
            "choice": (offsets >= choice_start) & (offsets < choice_end),
        }
        self._pooling_masks = np.stack([masks[name] for name in readout.split("+")])
        self._is_readout = np.logical_or.reduce(self._pooling_masks)
        self.sequence_lengths = lengths = np.bincount(self._sequence_ids)
        question_trials = np.repeat(np.arange(len(trial_sizes) or 1), trial_sizes or len(examples))
        self.trial_ids = question_trials[self._question_ids[np.cumsum(lengths) - 1]]  # Of each sequence.
        if self.rows[0].layout == "unimc":
            self._isolate_choices(offsets, span_start, span_end, lengths)

    def _isolate_choices(
        self, offsets: np.ndarray, start: np.ndarray, end: np.ndarray, lengths: np.ndarray
    ) -> None:
        """Apply UniMC's layout: all choices start at one position, and the stem follows the longest."""
        in_span = (start <= offsets) & (offsets < end)
        self._choice_ids = np.where(in_span, self._row_ids, -1)
        self._is_second_segment = in_span | (offsets == end)
        max_span = np.maximum.reduceat(end - start, np.cumsum(lengths) - lengths)[self._sequence_ids]
        positions = np.where(offsets < end, offsets - start, max_span + offsets - end)
        self._position_ids = self.rows[0].choice_span.start + positions

    def to_device(self, array: np.ndarray) -> Tensor:
        return copy_to_device(torch.from_numpy(array), self.device)

    @cached_property
    def _groups(self) -> list[np.ndarray]:
        """These are the sequences that PyTorch's attention pads together. Each group has one trial."""
        trials = [np.flatnonzero(self.trial_ids == trial) for trial in range(self.trial_ids[-1] + 1)]
        if self.device.type != "cpu":
            return trials
        return [
            members[group] for members in trials for group in _group_by_length(self.sequence_lengths[members])
        ]

    @property
    def group_trial_ids(self) -> list[int]:
        return [int(self.trial_ids[group[0]]) for group in self._groups]

    @cached_property
    def input_ids(self) -> Tensor:
        return self.to_device(np.concatenate([row.tokens for row in self.rows]).astype(np.int64))

    @cached_property
    def position_ids(self) -> Tensor:
        return self.to_device(self._position_ids)

    @cached_property
    def token_type_ids(self) -> Tensor:
        return self.to_device(self._is_second_segment.astype(np.int64))

    @cached_property
    def sequence_ids(self) -> Tensor:
        return self.to_device(self._sequence_ids)

    @cached_property
    def readout_indices(self) -> Tensor:
        return self.to_device(np.flatnonzero(self._is_readout))

    @cached_property
    def full_grid(self) -> Grid:
        return self._build_grid(slice(None), self._sequence_ids, self._groups)

    @cached_property
    def readout_grid(self) -> Grid:
        return self._build_grid(self._is_readout, self._sequence_ids, self._groups)

    def _build_grid(self, subset: np.ndarray | slice, row_ids: np.ndarray, groups: list[np.ndarray]) -> Grid:
        counts = np.bincount(row_ids[subset])
        starts = np.cumsum(counts) - counts
        shapes = [(len(rows), int(counts[rows].max())) for rows in groups]
        slot_rows = np.concatenate([rows.repeat(counts[rows].max()) for rows in groups])
        slot_columns = np.concatenate([np.tile(np.arange(length), row_count) for row_count, length in shapes])
        mask = slot_columns < counts[slot_rows]
        token_indices = starts[slot_rows] + np.minimum(slot_columns, counts[slot_rows] - 1)
        slot_indices = np.empty(counts.sum(), dtype=np.int64)
        slot_indices[token_indices[mask]] = np.flatnonzero(mask)
        return Grid(
            len(slot_indices),
            shapes,
            self.to_device(token_indices),
            pad_to_multiple(self.to_device(slot_indices)),
            self.to_device(mask),
            self.to_device(self._position_ids[subset][token_indices]),
            None if self._choice_ids is None else self.to_device(self._choice_ids[subset][token_indices]),
        )

    def pool(self, readout_states: Tensor) -> Tensor:
        """Pool `readout_states`, at `readout_indices`, into the head's fp32 features, [R, parts x D]."""
        if self.readout in ("first", "mask"):
            return readout_states.float()
        grid = self._build_grid(self._is_readout, self._row_ids, [np.arange(len(self.rows))])
        masks = self.to_device(self._pooling_masks[:, self._is_readout])[:, grid.token_indices] & grid.mask
        (states,) = grid.split_groups(readout_states.float().index_select(0, grid.token_indices))
        (weights,) = grid.split_groups(masks.T.float())
        return ((weights / weights.sum(1, keepdim=True).clamp(min=1)).mT @ states).flatten(1)

    def pad_by_question(self, row_values: Tensor, pad_value: float) -> Tensor:
        """Reshape `row_values` from [R, ...] to [questions, max choices, ...], filled with `pad_value`."""
        mask = np.arange(self._choice_counts.max()) < self._choice_counts[:, None]
        padded = row_values.new_full((mask.size, *row_values.shape[1:]), pad_value)
        return padded.index_copy(0, self.to_device(np.flatnonzero(mask)), row_values).unflatten(0, mask.shape)


def enumerate_segments(segment_ids: np.ndarray) -> np.ndarray:
    """Return each item's index within its segment. `segment_ids` must be sorted."""
    return np.arange(len(segment_ids)) - np.searchsorted(segment_ids, segment_ids)


def _group_by_length(lengths: np.ndarray) -> list[np.ndarray]:
    groups: list[list[int]] = []
    for index in np.argsort(-lengths, kind="stable"):
        padded_length = lengths[groups[-1][0]] if groups else 0
        is_much_shorter = lengths[index] < _MIN_LENGTH_RATIO * padded_length
        max_slots = _MIN_GROUP_SLOTS if is_much_shorter else _MAX_GROUP_SLOTS
        if not groups or len(groups[-1]) * padded_length >= max_slots:
            groups.append([])
        groups[-1].append(index)
    return [np.array(group) for group in groups]


def batch_by_token_count(
    examples: Sequence[Example], indices: Sequence[int], max_tokens: int
) -> Iterator[list[int]]:
    """Split `indices` into batches of at most `max_tokens` tokens. A longer example is a batch by itself."""
    batch: list[int] = []
    batch_tokens = 0
    for index in indices:
        token_count = count_tokens(examples[index])
        if batch and batch_tokens + token_count > max_tokens:
            yield batch
            batch = []
            batch_tokens = 0
        batch.append(index)
        batch_tokens += token_count
    if batch:
        yield batch
