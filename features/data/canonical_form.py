"""The canonical form of a question, which is the tokens that all its copies share, and its hash."""

import html
import sys
from functools import lru_cache
from typing import NamedTuple

import regex

from ...infra.files import compute_fingerprint
from ..text.analyzer import STOP_WORDS, normalize_characters
from ..text.legacy import normalize_legacy_text
from .questions import Question

# Longer than a format-1 hash, so that one list can hold both kinds.
_HASH_LENGTH = 20
LEGACY_HASH_LENGTH = 16
_MAX_MARKUP_DEPTH = 3

ARTICLES = frozenset(["a", "an", "the"])
# Editors add, drop and exchange these without changing what a question asks.
FILLER_WORDS = ARTICLES | frozenset(
    """
    what which that these those of following below is are was were do does did has have had s
    usually typically generally normally commonly actually really exactly please choose select pick answer
    """.split()  # noqa: SIM905
)

_POINTS = r"\d+(?:[.,]\d+)?\s*(?i:points?|pts?|marks?)\b\.?"
_NUMBER = r"\d+(?:\.\d+)*[a-z]?\b"
_LABEL = r"(?:(?i:question|ques|qn?|item|problem|exercise|task|chapter|section|unit|no|nr|id)[\s.#-]*|\#)"
_CAPITALIZED_STOP_WORDS = "|".join(word.title() for word in sorted(STOP_WORDS) if len(word) > 1)
_POINT_VALUE = regex.compile(
    rf"""
      [(\[] \s* (?: (?i:worth\s+)? {_POINTS} (?:\s+each)?
               | (?i:points?|pts?|marks?) [\s:]* [\d.,]+ ) \s* [)\]]
    | ^ {_POINTS} \s* [:-]
    # After the last sentence: "2 points", "[2]", "(2p)", "#12", "(v2)".
    | (?<=[?.]\s+) (?: [-/]?\s*{_POINTS} | [(\[] (?:{_LABEL}|v)? \d+p? [)\]] | \#\d+ ) $
    """,
    regex.VERBOSE,
)
_NUMBERING = regex.compile(
    rf"""
    # At the start of a sentence: "Q12:", "Chapter 3, Question 5 of 20", "301." and "(7)", but not "1.5 kg".
    (?<= ^\s* | [?.!)\]]\s+ ) (?:
          (?: [(\[]? {_LABEL} {_NUMBER} (?:\s+of\s+\d+)? [\s,.):\]-]* )+
          (?: (?<=[.):\]]\s*) (?!\d) | (?=\p{{Lu}}) )
        | [(\[]? \d+(?:\.\d+)*[a-z]? \s? [.)\]]+ (?= \s+[^\s+*/=<>^×÷-] | \p{{L}}{{2}} )
      )
    # First in the text: "12 - Why", "12 Why", "(a)", "XIV." and bullets, but not "3 - x" or "5 Newtons".
    | ^ {_NUMBER} (?: \t | \s*[:-]\s* (?=\p{{Lu}}(?:\p{{Ll}}|\s\p{{L}}))
                     | \s+ (?=(?:{_CAPITALIZED_STOP_WORDS})\b) )
    | ^ (?: \(? [a-zA-Z] \) (?=\s+\w) | (?: [IVX]+ [.)] | [•*-] ) (?=\s+\p{{Lu}}(?:\p{{Ll}}|\s\p{{L}})) )
    """,  # noqa: RUF001
    regex.VERBOSE,
)
# Quiz systems export their editor's markup.
_MARKUP_PAIR = regex.compile(
    r"<(p|b|i|u|em|strong|span|div)(?: [^<>]*)?>([^<>]*)</\1>|(?<!\S)(\*\*)(\w[^*]*)\*\*"
)
_WHITESPACE_RUN = regex.compile(r"(\s)\s+")
_SENTENCE_INITIAL = regex.compile(r"(?<=[?.:]\s+)\p{Lu}(?=\p{Ll})")
_CONTRACTED_NOT = regex.compile(r"(?i)(?<=\w)n't\b")
_PROSE_PARENTHESES = regex.compile(r"(?<!\S)\((\p{L}[\p{L} ,']*)\)")
# Prose punctuation matches without a token. Every other match is a word, a number or one symbol.
_TOKEN = regex.compile(
    r"""
      ( _+ | (?:(?<!\w)\.(?=\d))? [^\W_]+ (?: (?<=\d) [.,:] \d[^\W_]* )* )
    | (?<=\p{L}{2}) \s*-+\s* (?=\p{L}{2}) | (?<=\b\w|\d) (!) | (!(?==))
    | (?<=\b\w'*) ('(?=[('])) | [\s.,;:?!'"¿¡。、«»]
    | (.)
    """,
    regex.VERBOSE,
)


class CanonicalText(NamedTuple):
    tokens: tuple[str, ...]  # As written, without numbering, point values and prose punctuation.
    key: tuple[str, ...]  # Case-folded, and without the ignored words.


def canonicalize_text(text: str, ignored_words: frozenset[str] = FILLER_WORDS) -> CanonicalText:
    text = normalize_characters(html.unescape(text) if ";" in text else text).strip()
    text = _WHITESPACE_RUN.sub(r"\1", text)  # The patterns below take quadratic time on a long run.
    for _ in range(_MAX_MARKUP_DEPTH if "</" in text or "**" in text else 0):
        text = _MARKUP_PAIR.sub(r"\2\4", text)
    prose = _NUMBERING.sub(" ", _POINT_VALUE.sub(" ", text)).rstrip("_. ")
    prose = _SENTENCE_INITIAL.sub(lambda match: match[0].lower(), prose)  # That capital marks no name.
    prose = _PROSE_PARENTHESES.sub(r"\1", _CONTRACTED_NOT.sub(" not", prose))
    tokens = [sys.intern(token) for groups in _TOKEN.findall(prose) if (token := "".join(groups))]
    if text.isupper() and len(text) > 2:
        tokens = [token.casefold() for token in tokens]
    key = [fold_case(token) for i, token in enumerate(tokens) if not is_ignored(token, i, ignored_words)]
    return CanonicalText(tuple(tokens), tuple(key or map(fold_case, tokens)) or (text,))


def fold_case(token: str) -> str:
    # Only case distinguishes CO from Co, and MW from mW.
    return token if len(token) == 2 and token.isupper() else token.casefold()


def is_ignored(token: str, index: int, ignored_words: frozenset[str] = FILLER_WORDS) -> bool:
    """Return whether `token`, at `index`, is one of `ignored_words`. The A of "vitamin A" is not."""
    return fold_case(token) in ignored_words and not (index > 0 and len(token) == 1 and token.isupper())


@lru_cache(maxsize=2**16)
def canonicalize_choice(choice: str) -> CanonicalText:
    return canonicalize_text(choice, ARTICLES)


def hash_question(question: Question) -> str:
    """Hash `question`, ignoring its id, answer, numbering, point values, filler words and choice order."""
    choices = sorted({canonicalize_choice(choice).key for choice in question.choices})
    return compute_fingerprint(canonicalize_text(question.stem).key, choices)[:_HASH_LENGTH]


def hash_legacy_question(question: Question) -> str:
    """Return the hash under which a format-1 model lists `question` in its lineage."""
    choices = sorted({*map(normalize_legacy_text, question.choices)})
    return compute_fingerprint(normalize_legacy_text(question.stem), choices)[:LEGACY_HASH_LENGTH]
