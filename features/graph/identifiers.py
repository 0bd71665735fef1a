"""Parsing of the identifiers and literals in a graph's cells: IRIs, ConceptNet URIs and WordNet synsets."""

import re
from urllib.parse import unquote

# A longer literal is a description, which no question would mention whole.
MAX_LITERAL_LENGTH = 200

# These two are for Arrow's RE2, and select the few names that Python needs to look at.
URI_PATTERN = r"^(<[^<>]+>$|https?://\S+$|/c/[a-z-]+/|/r/|_:\w+$|\S+\.[nvasr]\.\d\d$)"
LITERAL_PATTERN = r"""(?s)^(".*"(@[a-zA-Z-]+|\^\^\S+)?|'.*'@[a-zA-Z-]+)$"""
# WordNet offsets, Wikidata, Freebase, ontology terms, database accessions and UUIDs.
BARE_IDENTIFIER_PATTERN = (
    r"^(\d{5,}|[QP]\d+|/[mg]/\w+|[mg]\.0\w+|[A-Z]{1,8}_?\d{5,}|[A-Za-z ]+::?[A-Za-z:]*\d+|[0-9a-f-]{32,36})$"
)

_LITERAL = re.compile(r"""(["'])(.*)\1(?:@([a-zA-Z]+)[\w-]*|\^\^\S+)?""", re.DOTALL)
_SYNSET = re.compile(r"(\S+)\.[nvasr]\.\d\d")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")


def format_literal(text: str, language: str | None) -> str:
    return f'"{text}"@{language}' if language else f'"{text}"'


def parse_literal(cell: str) -> tuple[str, bool]:
    """Return the text of the RDF or KGTK literal `cell`, and whether it is English or has no language."""
    if not (match := _LITERAL.fullmatch(cell)):
        return cell, True
    text = match[2].replace("\\'", "'") if match[1] == "'" else match[2]
    return text, (match[3] or "en").lower() == "en"


def is_iri(cell: str) -> bool:
    return cell.startswith(("<", "http://", "https://"))


def get_local_name(uri: str) -> str | None:
    """Return the name in `uri`, which matches `URI_PATTERN`, or None if it has no English one."""
    if uri.startswith("/c/"):
        _, _, language, name, *_ = uri.split("/")
        return name if language == "en" else None
    if uri.startswith("/r/"):
        return uri.removeprefix("/r/")
    if uri.startswith("_:"):
        return None
    if not is_iri(uri):
        return match[1] if (match := _SYNSET.fullmatch(uri)) else uri
    iri = uri.strip("<>").rstrip("/#")
    if match := re.search(r"conceptnet\.io(/c/[a-z-]+/.+)", iri):
        return get_local_name(unquote(match[1]))
    # DBpedia's names may hold a slash, as AC/DC does.
    if "/resource/" in iri:
        return unquote(iri.partition("/resource/")[2])
    # YAGO's names have brackets but no scheme.
    has_scheme = re.match(r"[a-z][a-z0-9+.-]*:", iri)
    return unquote(re.split("[/#]" if "/" in iri else ":", iri)[-1] if has_scheme else iri)


def split_camel_case(name: str) -> str:
    """Return `name` with a space between its words. Formulas such as NaCl and mRNA have only one."""
    return name if " " in name or "_" in name else _WORD_BOUNDARY.sub(" ", name)
