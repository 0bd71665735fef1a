"""The selection of a scorer class. No other module imports all of them."""

from .mke.pretrainer import PretrainingScorer
from .mke.scorer import MkeScorer
from .scoring.config import ScorerConfig
from .scoring.scorer import Scorer


def get_scorer_class(config: ScorerConfig) -> type[Scorer]:
    if not config.mke:
        return Scorer
    return PretrainingScorer if config.mke.vocab_size else MkeScorer
