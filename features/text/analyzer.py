"""Tokenization and lemmatization of text, for the entity linker and BM25."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import regex
import simplemma

from .legacy import split_legacy_words

# Part of every fingerprint that depends on lemmas, since another release may produce different lemmas.
LEMMATISER = f"simplemma {simplemma.__version__}"

# The last line holds the fragments of contractions that are split at the apostrophe.
STOP_WORDS = frozenset(
    """
    a an the this that these those some any each every either neither both such other another
    i me my mine myself we us our ours ourselves you your yours yourself yourselves
    he him his himself she her hers herself it its itself they them their theirs themselves
    what which who whom whose when where why how whatever there here
    am is are was were be been being do does did doing have has had having
    will would shall should can could may might must
    of in on at to from by for with about into onto as than
    and or but if so because while then also too very just not no nor
    s t d m ll re ve don doesn didn isn aren wasn weren hasn haven hadn couldn wouldn shouldn
    """.split()  # noqa: SIM905
)

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_NON_SPACE = regex.compile(r"\S+")
_SUPERSCRIPT = regex.compile(r"[⁰¹²³⁴-⁹]+")
# The minus sign, hyphens and dashes, then the apostrophes and quotation marks that editors substitute.
_ASCII_PUNCTUATION = str.maketrans("\u2212\u2010\u2012\u2013\u2014\u2018\u2019\u201c\u201d", "-----''\"\"")
_WORD = regex.compile(
    r"""
    (?: (?<![\w)\]-]) - (?=\.?\d) )?              # -5
    (?: (?<![^\s(-]) \. )?                        # .5, .NET
    \w+ (?: (?<=\d) [.,:/] \d\w* )*               # 3.14, 1/2. This module's \w has combining marks.
    (?: \+\+ | [+\#♯♭]+ (?!\w)                    # C++, C#, Na+
      | (?<=\b\w\w? | \d) - (?![\w-])             # A-, HCO3-
      | (?<=\b\w) \* (?![\w*])                    # A*
    )?
    | [\p{S}%‰]
    """,
    regex.VERBOSE,
)


def normalize_characters(text: str) -> str:
    """Return `text` with one encoding for each character, whichever editor or keyboard produced it."""
    if text.isascii():
        return text
    # NFKC alone would turn 10² into 102.
    text = _SUPERSCRIPT.sub(r"^\g<0>", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", text).translate(_ASCII_PUNCTUATION)


def split_words(text: str) -> list[str]:
    """Return the case-folded words and symbols of `text`, or its punctuation if it has neither."""
    text = normalize_characters(text).casefold()
    return _WORD.findall(text.replace("_", " ")) or text.split()


def find_word_matches(text: str) -> list[regex.Match[str]]:
    """Return a match in the normalised `text` for each word of `split_words`, in its original case."""
    text = normalize_characters(text).replace("_", " ")
    return [*_WORD.finditer(text)] or [*_NON_SPACE.finditer(text)]


@lru_cache(maxsize=2**18)
def _look_up_lemma(word: str) -> str:
    # Two passes, because one can map "paintings" and "painting" to different lemmas.
    lemma = simplemma.lemmatize(word, lang="en").casefold()
    return lemma if lemma == word else simplemma.lemmatize(lemma, lang="en").casefold()


def lemmatize_word(word: str) -> str:
    # Short words are often symbols: Am and Be are two elements, not forms of one verb.
    return _look_up_lemma(word) if len(word) > 2 and word.isalpha() else word


@dataclass(frozen=True)
class Analyzer:
    """One revision of the tokenization rules. A stored model uses the revision it was trained with."""

    revision: int
    split_words: Callable[[str], list[str]]
    lemmatize_word: Callable[[str], str]

    def extract_terms(self, text: str) -> list[str]:
        """Return the lemmas of `text` that BM25 matches on."""
        return [self.lemmatize_word(word) for word in self.split_words(text) if word not in STOP_WORDS]


LEGACY_ANALYZER = Analyzer(1, split_legacy_words, _look_up_lemma)
ANALYZER = Analyzer(2, split_words, lemmatize_word)
ANALYZERS = {analyzer.revision: analyzer for analyzer in (LEGACY_ANALYZER, ANALYZER)}
