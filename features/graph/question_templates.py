"""English phrases that ask for the end of a path, built from the names of its relations alone."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from ..text.analyzer import STOP_WORDS, lemmatize_word
from .relations import verbalize_relation


class _Forms(NamedTuple):
    """Templates for one step. `{x}` is its start, `{r}` the relation's words and `{v}` its bare verb."""

    questions: str
    phrases: str


# For each kind of relation name, the forms of a step from head to tail, and those of its reverse.
_FORMS = {
    "passive": (  # "made by"
        _Forms(
            "{wh} {past} {x}|{x} {be} {r} {whom}|{wh} {be} {x} {r}|{wh} {be} the {agent} of {x}"
            "|the {agent} of {x} {be} {whom}|{wh} {be} {x}'s {agent}",
            "the {n} that {past} {x}|the {agent} of {x}|{x}'s {agent}|the {x} {agent}",
        ),
        _Forms(
            "{wh} did {x} {v}|{wh} {be} {r} {x}|{x} {past} {whom}|{wh} {be} {x} the {agent} of",
            "the {n} {r} {x}|the {n} that {x} {past}|the {n} whose {agent} {be} {x}|{x}'s {n}",
        ),
    ),
    "verb": (  # "treats", "located in", "part of"
        _Forms(
            "{x} {r} {whom}|{x} {be} {r} {whom}|{wh} does {x} {v}|{wh} {be} {x} {r}|{wh} {be} {past} by {x}",
            "the {n} that {x} {r}|the {n} that {x} {be} {r}|the {n} {past} by {x}|the {n} where {x} {be} {r}",
        ),
        _Forms(
            "{wh} {r} {x}|{wh} {be} {r} {x}|{wh} can {v} {x}|{x} {be} {past} by {whom}"
            "|{wh} {be} the {agent} of {x}",
            "the {n} that {r} {x}|the {n} {r} {x}|the {n} that {v} {x}|the {agent} of {x}",
        ),
    ),
    "role": (  # "capital of"
        _Forms(
            "{x} {be} the {r} {whom}|{wh} {be} {x} the {r}|{wh} does {x} {v}", "the {n} that {x} {be} the {r}"
        ),
        _Forms(
            "{wh} {be} the {r} {x}|the {r} {x} {be} {whom}|{wh} {be} {x}'s {v}|{wh} {v}s {x}",
            "the {r} {x}|{x}'s {v}|the {n} that {v}s {x}",
        ),
    ),
    "noun": (  # "has colour", "birth date"
        _Forms(
            "{wh} {be} the {r} of {x}|{wh} {be} {x}'s {r}|which {r} does {x} have|{x} has which {r}"
            "|{wh} {r} {x}|the {r} of {x} {be} {whom}|what {r} {be} {x}|{wh} {be} the {r} in {x}"
            "|{x} {be} in which {r}",
            "the {r} of {x}|{x}'s {r}|the {r} in {x}|the {x} {r}|the {n} that {r} {x}",
        ),
        _Forms(
            "{wh} has the {r} {x}|{x} {be} the {r} of {whom}|{wh} {be} {x} the {r} of|{wh} does {x} {r}"
            "|{wh} {be} {r} by {x}|{wh} did {x} {r} in",
            "the {n} whose {r} {be} {x}|the {n} with the {r} {x}|the {n} {r} by {x}|the {n} that {x} {r}",
        ),
    ),
}
# For a step and its own reverse. `{a}` is the name of the concept between them.
_SHARED_FORMS = _Forms(
    "{wh} has the same {a} as {x}|{wh} shares {a} with {x}|{wh} {a} together with {x}|{wh} co-{a} with {x}",
    "the {n} with the same {a} as {x}|the {n} that share {a} with {x}|the {n} whose {a} also {a} {x}",
)
_NOUNS = ("one", "ones", "thing", "things", "item", "items", "entity", "entries")
_INTERROGATIVES = ("what", "who", "which one", "which things", "what", "who")


def write_question(path: Sequence[tuple[str, bool]], start: str, rng: random.Random) -> str:
    """Return a question for the end of `path` from the concept `start`. A step is (relation, is reversed)."""
    text = start
    index = 0
    while index < len(path):
        relation, is_reversed = path[index]
        kind, words = _classify_relation(relation, rng)
        forms = _FORMS[kind][is_reversed]
        index += 1
        if index < len(path) and path[index] == (relation, not is_reversed) and rng.random() < 0.5:
            forms = _SHARED_FORMS
            index += 1
        content = [word for word in words if word not in STOP_WORDS] or words
        verb = lemmatize_word(content[0])
        stem = verb.removesuffix("e")
        text = rng.choice((forms.questions if index == len(path) else forms.phrases).split("|")).format(
            x=text,
            r=" ".join(words),
            v=verb if kind != "verb" else " ".join([verb, *words[words.index(content[0]) + 1 :]]),
            a=rng.choice(content),
            past=content[0] if kind == "passive" else f"{stem}ed",
            agent=f"{stem}er",
            n=rng.choice(_NOUNS),
            be=rng.choice(("is", "was", "are", "were")),
            wh=rng.choice(_INTERROGATIVES),
            whom=rng.choice(("what", "who", "whom", "which one")),
        )
    return text


def _classify_relation(relation: str, rng: random.Random) -> tuple[str, list[str]]:
    """Return the key of `_FORMS` that suits `relation`, and its words. An ambiguous name takes either."""
    words = verbalize_relation(relation).split() or [relation]
    is_possessive = words[0] in ("has", "have")
    if len(words) > 1 and words[0] in ("has", "have", "is", "was"):
        words = words[1:]
    is_inflected = lemmatize_word(words[0]) != words[0]
    if len(words) > 1 and words[-1] == "by":
        return "passive", words
    if len(words) > 1 and words[-1] == "of" and not is_inflected:
        return "role", words
    if words[-1] in STOP_WORDS or (is_inflected and not is_possessive and len(words) == 1):
        return "verb", words
    if len(words) > 1 and rng.random() < 0.5:  # People rarely say all of a long name.
        words = [rng.choice([word for word in words if word not in STOP_WORDS])]
    return "noun", words
