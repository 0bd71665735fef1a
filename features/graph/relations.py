"""Relation names as words: for a language model's input, and for matching them to a question."""

import re
from functools import cache, lru_cache

from ..text.analyzer import STOP_WORDS, lemmatize_word, split_words

_SUFFIX = re.compile(r"(?:e|ed|[eo]rs?|ing|ions?|ments?)$")
_MIN_STEM_LENGTH = 3

# The keys are ConceptNet's relation names in lower case without separators, as in QA-GNN's file.
_VERB_PHRASES = {
    "antonym": "is the opposite of",
    "atlocation": "is found in",
    "capableof": "can",
    "causesdesire": "makes you want to",
    "createdby": "is created by",
    "definedas": "is defined as",
    "derivedfrom": "is derived from",
    "desires": "wants",
    "distinctfrom": "is not",
    "formof": "is a form of",
    "hasa": "has",
    "hascontext": "is a term in",
    "hasfirstsubevent": "begins with",
    "haslastsubevent": "ends with",
    "hasprerequisite": "requires",
    "hasproperty": "is",
    "hassubevent": "involves",
    "instanceof": "is an instance of",
    "isa": "is a",
    "locatednear": "is found near",
    "madeof": "is made of",
    "mannerof": "is a way to",
    "motivatedbygoal": "is done for",
    "notcapableof": "cannot",
    "notdesires": "does not want",
    "nothasproperty": "is not",
    "partof": "is part of",
    "receivesaction": "can be",
    "relatedto": "is related to",
    "similarto": "is similar to",
    "symbolof": "is a symbol of",
    "synonym": "means",
    "usedfor": "is used for",
}


@cache
def split_relation_name(relation: str) -> str:
    """Split `relation` into lower-case words: `AtLocation` and `at_location` both give "at location"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_/]", " ", relation).lower()


def verbalize_relation(relation: str) -> str:
    """Return the verb phrase of a ConceptNet `relation`, or the split name of any other."""
    return _VERB_PHRASES.get(split_relation_name(relation).replace(" ", ""), split_relation_name(relation))


def get_relation_words(relation: str) -> list[str]:
    """Return the content words of the name of `relation` and of its verb phrase."""
    words = split_words(f"{split_relation_name(relation)} {verbalize_relation(relation)}")
    return [word for word in dict.fromkeys(words) if word not in STOP_WORDS]


@lru_cache(maxsize=2**16)
def get_word_stem(word: str) -> str:
    """Return a form that a verb shares with its nouns: "wrote", "written" and "writers" all give "writ"."""
    lemma = lemmatize_word(word)
    stem = _SUFFIX.sub("", lemma)
    return stem if len(stem) >= _MIN_STEM_LENGTH else lemma
