"""CommonsenseQA with both views, tokenized as the default recipe does it."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.questions import Question
from mvpqa.features.graph.graph import load_graph
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.models.encoder.backbone import load_tokenizer
from mvpqa.models.inputs.tokenization import Example, RowText, RowTokenizer


class Split(NamedTuple):
    examples: list[Example]
    labels: list[int]


def load_commonsense_qa(graph: str, backbone: str) -> tuple[Split, Split]:
    data = load_dataset("csqa")
    retriever = Retriever.build(load_graph(graph), data.train)
    row_tokenizer = RowTokenizer(load_tokenizer(backbone), 400)

    def build_split(questions: Sequence[Question]) -> Split:
        texts = [
            [
                RowText(pair.stem, pair.choice, pair.select_views("multi", 3, 0).format_knowledge())
                for pair in pairs
            ]
            for pairs in retriever.retrieve(questions)
        ]
        labels = cast("list[int]", [question.answer for question in questions])
        return Split(row_tokenizer.encode_questions(texts)[0], labels)

    return build_split(data.train), build_split(data.dev)
