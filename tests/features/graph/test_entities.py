import pytest

from mvpqa.features.graph.entities import EntityLinker, LinkFlag
from tests.features.graphs import build_graph

NAMES = (
    *(
        "They",
        "It",
        "o",
        "O'Hara",
        "hara",
        "don",
        "Toy Story",
        "Toy Story 2",
        "story",
        "1984",
        "$9.99",
        "M*A*S*H",
    ),
    *(
        "Dr. No",
        "Face/Off",
        "(500) Days of Summer",
        "Airplane",
        "Airplane!",
        "Alien",
        "Aliens",
        "CO",
        "Co",
        "river",
    ),
    *("9½ Weeks", "Ocean's Eleven", "director"),
)
GRAPH = build_graph(*(f"{name}|is|zzz" for name in NAMES))


def get_best_links(links):
    return [(GRAPH.concepts[link.concept].as_py().lower(), link.flags) for link in links]


def link_stem(text, **options):
    return get_best_links(EntityLinker(GRAPH, **options).link_stems([text])[0])


@pytest.mark.parametrize("name", [name for name in NAMES if not name.islower()])
@pytest.mark.parametrize(
    "template", ["Who is the director of {}?", "{} was made by whom", 'who made "{}"', "who is {}'s maker"]
)
def test_real_name_is_the_first_link(name, template):
    [(concept, flags), *_] = link_stem(template.format(name))
    assert (concept, flags & ~(LinkFlag.NAME | LinkFlag.STOP_WORDS)) == (name.lower(), 0)


@pytest.mark.parametrize("text", ["Who is O'Hara?", "who is o’hara", "I don't know O'HARA's age"])
def test_part_of_a_word_with_an_apostrophe_is_not_linked(text):
    assert [concept for concept, _ in link_stem(text)] == ["o'hara"]


def test_stop_word_is_linked_only_where_it_may_be_a_name():
    assert link_stem("Did they like It?") == [("it", LinkFlag.NAME)]
    assert link_stem("who made they") == [("they", LinkFlag.STOP_WORDS)]
    assert "it" not in dict(link_stem("is it a river story by an alien director"))


def test_nested_mention_is_dropped_from_a_name_and_flagged_in_lower_case():
    assert link_stem("Who made Toy Story 2?") == [("toy story 2", LinkFlag.NAME)]
    assert link_stem("who made toy story") == [("toy story", 0), ("story", LinkFlag.NESTED)]
    assert link_stem("Who made Toy Story 3?") == [("toy story", LinkFlag.NAME | LinkFlag.FRAGMENT)]


def test_other_spellings_are_outranked():
    assert link_stem("who made aliens") == [("aliens", 0), ("alien", LinkFlag.INFLECTED | LinkFlag.OUTRANKED)]
    [[best, other]] = EntityLinker(GRAPH).link_choices(["Co"])
    assert (GRAPH.concepts[best.concept].as_py(), best.flags, other.flags) == ("Co", 0, LinkFlag.OUTRANKED)


def test_choice_links_as_a_whole_or_else_by_its_parts():
    links = EntityLinker(GRAPH).link_choices(["Toy Story", "the river", "Moon River", "They", "unknown", "?"])
    expected = [[("toy story", 0)], [("river", 0)], [("river", LinkFlag.FRAGMENT)], [("they", 0)], [], []]
    assert [*map(get_best_links, links)] == expected


def test_aliases_and_dictionary_apply():
    aliases = [("TS-2", "toy_story 2"), ("Scarlett", "O'Hara"), ("Nobody", "not in the graph")]
    assert dict(link_stem("Did Nobody or Scarlett see TS-2?", aliases=aliases)).keys() == {
        "o'hara",
        "toy story 2",
    }
    assert link_stem("a river story", dictionary=[GRAPH.concepts.to_pylist().index("story")]) == [
        ("story", 0)
    ]
