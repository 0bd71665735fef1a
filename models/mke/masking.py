"""Masking for pre-training, of whole words in the text and of edges in the subgraph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, models

from ..errors import ModelError
from ..inputs.tokenization import Row, RowTokenizer
from .inputs import Subgraph

_MASK_RATE = 0.15
_MAX_LINKS = 100
_LINK_REMOVAL_RATE = 0.9
_NEGATIVE_COUNT = 64
_HELD_OUT_MODULUS = 10
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class MaskedExample(NamedTuple):
    row: Row
    subgraph: Subgraph
    positions: np.ndarray  # Of the tokens to predict.
    labels: np.ndarray
    links: np.ndarray  # [L, 3], the edges to predict.
    negatives: np.ndarray  # [L, negatives, 2]: each link's endpoints, with one replaced by a random node.
    negative_mask: np.ndarray  # False where a negative is a real edge or a self loop.


class Masker:
    def __init__(self, row_tokenizer: RowTokenizer) -> None:
        if row_tokenizer.mask_token_id is None:
            raise ModelError("Pre-training needs a tokenizer with a mask token")
        self._mask_token_id = row_tokenizer.mask_token_id
        self._is_continuation = _find_continuation_tokens(row_tokenizer.tokenizer)
        self._is_special = np.isin(np.arange(len(self._is_continuation)), row_tokenizer.special_ids)
        self._regular_ids = np.flatnonzero(~self._is_special)

    def __call__(self, row: Row, subgraph: Subgraph, seed: Sequence[int], *, held_out: bool) -> MaskedExample:
        """Mask `row` and `subgraph`. A tenth of all name pairs is always hidden; `held_out` predicts them."""
        rng = np.random.default_rng(seed)
        tokens = row.tokens.copy()
        is_word = ~self._is_special[tokens]
        word_ids = np.cumsum(~(self._is_continuation[tokens] & np.roll(is_word, 1)))
        words = rng.permutation(np.unique(word_ids[is_word]))
        words = words[: max(round(_MASK_RATE * len(words)), 1)]
        positions = np.flatnonzero(is_word & np.isin(word_ids, words))
        # As in BERT, 80% of the selected words are masked, 10% replaced and 10% unchanged.
        draws = rng.random(word_ids[-1] + 1)[word_ids[positions]]
        replacements = np.where(draws < 0.9, rng.choice(self._regular_ids, len(positions)), tokens[positions])
        tokens[positions] = np.where(draws < 0.8, self._mask_token_id, replacements)

        nodes, node_types, edges = subgraph
        pairs = _encode_pairs(edges[:, ::2])
        is_hidden = (_encode_pairs(nodes[edges[:, ::2]]) * _HASH_MULTIPLIER >> 40) % _HELD_OUT_MODULUS == 0
        links = rng.permutation(np.flatnonzero(is_hidden == held_out))
        links = links[: min(len(links) if held_out else int(np.ceil(_MASK_RATE * len(links))), _MAX_LINKS)]
        # All edges between the two nodes are removed, or an inverse or parallel edge would leak the label.
        is_hidden |= np.isin(pairs, pairs[links[rng.random(len(links)) < _LINK_REMOVAL_RATE]])
        negatives = np.repeat(edges[links, None, ::2], _NEGATIVE_COUNT, axis=1)
        for end in (0, 1):
            negatives[:, end::2, end] = rng.integers(len(nodes) or 1, size=(len(links), _NEGATIVE_COUNT // 2))
        is_negative = ~np.isin(_encode_pairs(negatives), pairs) & (negatives[..., 0] != negatives[..., 1])
        inputs = replace(row, tokens=tokens), (nodes, node_types, edges[~is_hidden])
        return MaskedExample(*inputs, positions, row.tokens[positions], edges[links], negatives, is_negative)


def _encode_pairs(endpoints: np.ndarray) -> np.ndarray:
    """Return one integer for each pair of `endpoints`, regardless of its order."""
    return endpoints.max(-1).astype(np.uint64) << 32 | endpoints.min(-1).astype(np.uint64)


def _find_continuation_tokens(tokenizer: Tokenizer) -> np.ndarray:
    """Return a mask over the vocabulary of `tokenizer` that is true for tokens that continue a word."""
    texts = [tokenizer.id_to_token(token_id) or " " for token_id in range(tokenizer.get_vocab_size())]
    if isinstance(tokenizer.model, models.WordPiece):
        return np.array([text.startswith("##") for text in texts])
    return np.array([text[0].isalnum() and text[0] != "Ġ" for text in texts])
