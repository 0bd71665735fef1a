import random
from dataclasses import replace
from functools import partial
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvpqa.features.data import duplicates
from mvpqa.features.data.canonical_form import canonicalize_text, hash_question
from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.duplicates import DuplicateIndex, group_duplicates, is_small_edit
from mvpqa.features.data.questions import Question

STEM = "Which organ pumps blood through the human body?"
ORIGINAL = Question("q", STEM, ("the heart", "the liver", "the lung"), 0)


def is_grouped(first, second, **options):
    return group_duplicates([first, second], **options) == [0, 0]


@pytest.mark.parametrize(
    "template",
    [
        *("1. {}", "301) {}", "(7) {}", "[7] {}", "12.{}", "2.3. {}", "4b. {}", "12 - {}", "12: {}", "12 {}"),
        *("Q12. {}", "Q 12: {}", "q12) {}", "Q12 {}", "Question 5: {}", "Item #5. {}", "#5 {}", "(a) {}"),
        *("{} (2 points)", "{} [1 mark]", "(1.5 pts) {}", "3. (5 pts) {}", "{} [2]"),
        *(
            "7 . {}",
            "7\t{}",
            "Q.7 {}",
            "Q-7. {}",
            "No. 7 {}",
            "#7: {}",
            "[ID 7] {}",
            "XIV. {}",
            "• {}",
            "**{}**",
        ),
        *(
            "Question 7 (2 points): {}",
            "Chapter 3, Question 7 of 20: {}",
            "{} (2p)",
            "{} #7",
            "{}&nbsp;",
            "{} ___",
        ),
        *("{} 10 points", "2 pts: {}", "{} (Points: 4)", '"{}"', "Please answer: {}", "  {}?!"),
    ],
)
def test_annotations_do_not_change_the_hash_or_group(template):
    copy = Question("other", template.format(STEM), ("Lung", "The heart.", "liver"), 1)
    assert hash_question(copy) == hash_question(ORIGINAL)
    assert is_grouped(ORIGINAL, copy)


@pytest.mark.parametrize(
    "stem",
    [
        STEM.upper(),
        "What organ pumps blood through the human body",
        "Which of the following organs pumps blood through a human body?",
        "Which organ pumps blood through teh human body?",
        "Which orgn pumps blood thruogh the human body?",
        "Which organ pumps blood through the whole human body?",
        "Which organ pumps blood through the body?",
        "Which organ pumps blood throughthe human body?",
        "Which organ pumps blood through the human body? Choose one.",
        "Which organ pumps blood through the human body? Explain.",
        "Review: Which organ pumps blood through the human body?",
        "<p>Which organ pumps <b>blood</b> through the human body?</p>",
    ],
)
def test_small_edit_is_grouped(stem):
    assert is_grouped(ORIGINAL, replace(ORIGINAL, question=stem))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Is 7 > 3?", "Is 7 < 3?"),
        ("Is 7 > 3?", "Is 3 > 7?"),
        ("Is 7 ≥ 3?", "Is 7 ≤ 3?"),
        ("Is 5 a whole number?", "Is -5 a whole number?"),
        ("Is 5! even?", "Is 5 even?"),
        ("Is x != y?", "Is x = y?"),
        ("Is (2+3)*4 even?", "Is 2+3*4 even?"),
        ("Is 10² even?", "Is 102 even?"),
        ("Is f'(x) zero?", "Is f(x) zero?"),
        ("Is x-y even?", "Is x+y even?"),
        ("1.5 kg is heavy", "2.5 kg is heavy"),
        ("5 Newtons lift it", "7 Newtons lift it"),
        ("Unit 3 has four rooms", "Unit 4 has four rooms"),
        ("Is 2**3 even?", "Is 2*3 even?"),
        ("3 - x is positive", "4 - x is positive"),
        ("12 eggs make a dozen", "13 eggs make a dozen"),
        ("The number is 5. Is it prime?", "The number is 7. Is it prime?"),
        ("Does one line pass through 2 points?", "Does one line pass through 3 points?"),
        ("Is C a compiled language?", "Is C++ a compiled language?"),
        ("Is CO dangerous to breathe?", "Is Co dangerous to breathe?"),
        ("Is vitamin A soluble in fat?", "Is vitamin D soluble in fat?"),
        ("Does Iran export crude oil to Asia?", "Does Iraq export crude oil to Asia?"),
        ("Does Virginia border the state of Kentucky?", "Does West Virginia border the state of Kentucky?"),
        ("Is Paris north of Rome?", "Is Rome north of Paris?"),
        ("Can a mouse be found in a town?", "Can a house be found in a town?"),
        ("Can a zorbak be found in a town?", "Can a zorbek be found in a town?"),
        ("Does a whale have teeth?", "Does a killer whale have teeth?"),
        ("Do large dogs chase small cats?", "Don't large dogs chase small cats?"),
        ("Do spiders walk on eight legs?", "Do spiders walk on legs?"),
        ("क्या यह दिल है?", "क्या यह दाल है?"),
    ],
)
def test_different_entity_number_or_operator_is_not_grouped(first, second):
    questions = [Question("q", stem, ("yes", "no"), 0) for stem in (first, second)]
    assert hash_question(questions[0]) != hash_question(questions[1])
    assert not is_grouped(*questions, by_answer=True)


def test_equal_stems_are_grouped_by_choices_and_answer():
    other_distractors = replace(ORIGINAL, choices=("the heart", "a bone", "a nerve"))
    assert not is_grouped(ORIGINAL, other_distractors)
    assert is_grouped(ORIGINAL, other_distractors, by_answer=True)
    assert not is_grouped(ORIGINAL, replace(other_distractors, answer=1), by_answer=True)
    assert is_grouped(ORIGINAL, replace(ORIGINAL, choices=("the haert", "the liver", "the lung")))
    assert is_grouped(
        ORIGINAL, replace(ORIGINAL, choices=("A) the lung", "B) the heart", "C) the liver"), answer=1)
    )
    assert is_grouped(ORIGINAL, replace(ORIGINAL, answer=None))
    assert is_grouped(ORIGINAL, replace(ORIGINAL, answer=2))
    assert not is_grouped(
        ORIGINAL, replace(ORIGINAL, question=STEM.replace("blood", "stale blood"), answer=2)
    )


def test_numbering_after_a_context_is_ignored():
    first = replace(ORIGINAL, context="Tom is ill.", question=f"1. {STEM}")
    second = replace(first, question=f"301. {STEM}")
    assert is_grouped(first, second)
    assert not is_grouped(first, replace(second, context="Ann is ill."))


def test_index_matches_brute_force_comparison():
    rng = random.Random(0)
    stems = [question.stem for question in load_dataset("sample").train[:50]]

    def perturb_stem(stem):
        words = stem.split()
        index = rng.randrange(len(words))
        word = words[index]
        words[index] = rng.choice([f"{word} quite", word[0] + word[2:0:-1] + word[3:], word + "q", "dog"])
        return " ".join(words)

    texts = [*map(canonicalize_text, [*stems, *map(perturb_stem, stems)])]
    expected = {
        frozenset((a.key, b.key)) for a, b in combinations(texts, 2) if a.key != b.key and is_small_edit(a, b)
    }
    assert len(expected) > 15
    assert {*map(frozenset, DuplicateIndex(texts).find_pairs())} == expected


@given(st.permutations(range(8)))
def test_groups_do_not_depend_on_the_order_of_questions(order):
    stems = [STEM, f"2. {STEM}", STEM.replace("organ", "orgn"), STEM.replace("blood", "bile"), "Is 1 < 2?"]
    stems += ["Is 1 > 2?", "3) Is 1 > 2?", STEM.replace("blood", "the bile")]
    groups = group_duplicates([replace(ORIGINAL, question=stems[index]) for index in order])
    members = {
        frozenset(i for i, other in zip(order, groups, strict=True) if other == group) for group in groups
    }
    assert members == {*map(frozenset, ([0, 1, 2], [3, 7], [4], [5, 6]))}


@pytest.mark.parametrize("stem", ["Which statement is true?", "Does the {} like the {}?"])
def test_comparisons_grow_linearly_on_templated_questions(stem, monkeypatch):
    calls = []

    def record_call(compare, *arguments):
        calls.append(compare)
        return compare(*arguments)

    for name in ("_has_replaced_word", "_is_duplicate"):
        monkeypatch.setattr(duplicates, name, partial(record_call, getattr(duplicates, name)))
    rng = random.Random(0)
    names = ["".join(rng.choices("bcdfghjklmnpqrstvwxz", k=7)) for _ in range(1500)]
    pairs = zip(names, names[::-1], strict=True)
    questions = [Question("q", stem.format(a, b), (a, "neither"), 0) for a, b in pairs]
    assert len(set(group_duplicates(questions, by_answer=True))) == len(questions)
    assert len(calls) < 20 * len(questions)
