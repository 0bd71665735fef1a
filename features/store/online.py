"""Retrieval for serving: reads Feast's online store, and falls back to the retriever for missing rows."""

import time
from collections.abc import Sequence
from importlib.util import find_spec

from ...infra.console import get_logger
from ...infra.errors import UserError, summarize_error
from ..data.questions import Question
from ..retrieval.pairs import Pair
from ..retrieval.retriever import Retriever

logger = get_logger(__name__)

_TIMEOUT_SECONDS = 2
_COOLDOWN_SECONDS = 60


class OnlineRetriever:
    def __init__(self, retriever: Retriever) -> None:
        if not (find_spec("feast") and find_spec("redis")):
            raise UserError("MVP_ONLINE_STORE is set, so this environment needs feast[duckdb,redis] too")
        from .pair_store import PairStore

        self._retriever = retriever
        self._store = PairStore(retriever)
        self._feast = None
        self._retry_time = 0.0

    def retrieve(self, questions: Sequence[Question]) -> list[list[Pair]]:
        key_groups = [self._store.get_keys(question) for question in questions]
        stored = self._read_pairs([key for keys in key_groups for key in keys])
        hits = [[stored[key] for key in keys] if stored.keys() >= {*keys} else None for keys in key_groups]
        misses = [question for question, pairs in zip(questions, hits, strict=True) if pairs is None]
        retrieved = iter(self._retriever.retrieve(misses) if misses else ())
        return [next(retrieved) if pairs is None else pairs for pairs in hits]

    def _read_pairs(self, keys: list[str]) -> dict[str, Pair]:
        from .feast_repository import connect_feature_store

        if time.monotonic() < self._retry_time:
            return {}
        try:
            self._feast = self._feast or connect_feature_store(timeout_seconds=_TIMEOUT_SECONDS)
            return self._store.read_online(self._feast, keys)
        except Exception as error:  # After any store failure, the retriever computes the same rows.
            logger.info(f"Online store skipped for {_COOLDOWN_SECONDS} seconds: {summarize_error(error)}")
            self._feast = None
            self._retry_time = time.monotonic() + _COOLDOWN_SECONDS
            return {}
