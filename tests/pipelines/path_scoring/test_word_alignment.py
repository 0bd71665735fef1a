import pytest

from mvpqa.pipelines.path_scoring.word_alignment import Alignment, WordAligner

RELATIONS = ["directed_by", "writtenBy", "place of birth", "place of death", "releaseDate", "is"]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("directors", {"directed_by": 1}),
        ("wrote", {"writtenBy": 1}),
        ("author", {"writtenBy": 0.9}),
        ("when", {"releaseDate": 1}),
        ("place", {"place of birth": 0.5**0.5, "place of death": 0.5**0.5}),
        ("by", {}),
        ("banana", {}),
    ],
)
def test_word_aligns_with_the_relations_that_it_names(embed_words, word, expected):
    alignment = WordAligner(RELATIONS, embed_words).align([word, "other"])[word]
    assert {RELATIONS[index]: strength for index, strength in alignment.relations} == pytest.approx(expected)


def test_relations_need_no_content_word(embed_words):
    assert WordAligner(["is"], embed_words).align(["cat"]) == {"cat": Alignment()}
