"""A reader for N-Triples and Turtle. The parser resolves no IRI, so it never uses the network."""

from collections.abc import Iterator

from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, parse

from ...infra.errors import UserError
from ..data.tables import get_format_suffix
from ..data.text_files import InputFile
from .identifiers import format_literal

_FORMATS = {".nt": RdfFormat.N_TRIPLES, ".nq": RdfFormat.N_QUADS, ".ttl": RdfFormat.TURTLE}
# Turtle may hold relative IRIs, of which only the last segment is read.
_BASE_IRI = "http://localhost/"


def iter_rdf_edges(file: InputFile) -> Iterator[tuple[str, str, str, float]]:
    """Yield the triples of `file` as edges, with each term in N-Triples' notation but without escapes."""
    # Published dumps have IRIs and language tags that strict validation rejects.
    triples = parse(file.utf8, _FORMATS[get_format_suffix(file.path)], base_iri=_BASE_IRI, lenient=True)
    try:
        for subject, predicate, value, _ in triples:
            if (head := _format_term(subject)) and (tail := _format_term(value)):
                yield head, f"<{predicate.value}>", tail, 1.0
    except SyntaxError as error:
        raise UserError(f"{file.path} is not valid RDF: {error.msg}") from None
    except MemoryError as error:  # The parser's limit on one term.
        raise UserError(f"{file.path} has a term that is too long: {error}") from None


def _format_term(term: object) -> str | None:
    if isinstance(term, NamedNode):
        return f"<{term.value}>"
    if isinstance(term, Literal):
        return format_literal(term.value, term.language)
    return f"_:{term.value}" if isinstance(term, BlankNode) else None
