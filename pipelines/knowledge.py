"""`mvp knowledge`: shows the retrieved knowledge. It needs no model, feature store or tracking."""

from pathlib import Path

from ..features.data.answers import AnswerFormat
from ..features.data.readers import read_question_files
from ..features.graph.graph import load_graph
from ..features.retrieval.pairs import Pair, Views
from ..features.retrieval.relation_paths import get_path_triples
from ..features.retrieval.retriever import Retriever
from ..features.retrieval.self_view import SelfViewRule
from ..infra.process import raise_gc_threshold
from .config.recipe import Recipe
from .records import LinkedChoice, Retrieved

_MAX_LISTED_PATHS = 5


@raise_gc_threshold()
def knowledge(
    file: str | Path,
    graph: str | Path,
    *,
    train: str | Path | None = None,
    views: Views = "multi",
    m: int = 3,
    self_view: SelfViewRule = "relevant",
    dictionary: str | Path | None = None,
    aliases: str | Path | None = None,
    answer_format: AnswerFormat = "auto",
    encoding: str = "auto",
    columns: str = "auto",
    names: str | Path = "auto",
) -> list[Retrieved]:
    """Return what `graph` holds for each question of `file`, in order. The consensus view needs `train`."""
    recipe = Recipe.from_mapping(
        {"views": views, "m": m, "self_view": self_view, "answer_format": answer_format}
    )
    needs_labels = {Path(file): False} | ({Path(train): True} if train else {})
    files = read_question_files(
        needs_labels, answer_format=recipe.answer_format, encoding=encoding, columns=columns
    )
    knowledge_graph = load_graph(str(graph), encoding, columns, str(names))
    pool = files[-1] if train else ()
    retriever = Retriever.build(
        knowledge_graph,
        pool,
        rule=recipe.self_view,
        dictionary=Path(dictionary) if dictionary else None,
        encoding=encoding,
        depth=recipe.m,
        finds_paths=views == "multi-hop",
        finds_relation_paths=True,
        aliases=Path(aliases) if aliases else None,
    )

    def dump_choice(pair: Pair) -> LinkedChoice:
        paths = (
            get_path_triples(knowledge_graph, pair.links.paths[:_MAX_LISTED_PATHS]) if knowledge_graph else []
        )
        return LinkedChoice(
            **pair.select_views(views, recipe.m, 0).to_json(),
            entities=[*pair.links.choice_entities],
            relation_paths=[[*map(list, path)] for path in paths],
        )

    return [
        {
            "id": question.id,
            "context": question.context,
            "question": question.question,
            "answer": question.answer,
            "entities": [*pairs[0].links.stem_entities],
            "choices": [*map(dump_choice, pairs)],
        }
        for question, pairs in zip(files[0], retriever.retrieve(files[0]), strict=True)
    ]
