"""Keyword extraction with YAKE (equation 1)."""

from collections.abc import Sequence
from importlib.metadata import version

from yake import KeywordExtractor

from ..text.analyzer import ANALYZER, LEMMATISER, Analyzer

EXTRACTOR_VERSION = f"yake {version('yake')}, {LEMMATISER}, analyzer {ANALYZER.revision}"


def find_keywords(texts: Sequence[str], count: int, analyzer: Analyzer = ANALYZER) -> list[list[str]]:
    """Return the top `count` lemmas of each of `texts`. Phrases would seldom recur in a new question."""
    # Extract twice as many, since `analyzer` drops stop words and merges inflections.
    extractor = KeywordExtractor(lan="en", n=1, top=2 * count)

    def extract_lemmas(text: str) -> list[str]:
        lemmas = (" ".join(analyzer.extract_terms(word)) for word, _ in extractor.extract_keywords(text))
        return [*dict.fromkeys(filter(None, lemmas))][:count]

    keywords_by_text = {text: extract_lemmas(text) for text in set(texts)}
    return [keywords_by_text[text] for text in texts]
