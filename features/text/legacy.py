"""The text normalisation of format 1, which retains only runs of `\\w`. Stored data depends on it."""

import re
import unicodedata

_WORD = re.compile(r"\w+")


def split_legacy_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def normalize_legacy_text(text: str) -> str:
    return " ".join(split_legacy_words(text))
