"""Parses the command line's arguments, and formats its results."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from ...infra.console import format_columns
from ...infra.errors import UserError

Record = Mapping[str, Any]
Describe = Callable[[Record], Iterable[str]]

# What MLproject passes for a parameter that the user has not set.
_UNSET = "-"
_FALLBACK_REASONS = {
    "no_entity": "The question names nothing in the graph",
    "no_path": "No path joins the question to a choice",
}
# The commands that take options where the others take KEY=VALUE.
_OPTION_COMMANDS = ("inspect", "knowledge", "predict", "promote")
_FILE_SETTINGS = ("columns=", "names=", "answer_format=", "encoding=")
_LOG_LEVELS = {"--verbose": logging.DEBUG, "--quiet": logging.WARNING}


def parse_log_level(arguments: Sequence[str]) -> tuple[int, list[str]]:
    """Return the level that the last --verbose or --quiet before any `--` sets, and the other `arguments`."""
    level = logging.INFO
    pending = list(arguments)
    remaining = []
    while pending and pending[0] != "--":
        argument = pending.pop(0)
        flag, _, value = argument.partition("=")
        if flag not in _LOG_LEVELS:
            remaining.append(argument)
            continue
        # `mlflow run -P verbose=true` passes `--verbose true`. After `ask`, that `true` is a choice.
        if not value and pending and pending[0].lower() in ("true", "false") and remaining[:1] != ["ask"]:
            value = pending.pop(0)
        if value.lower() not in ("", "true", "false"):
            raise UserError(f"{flag} must be true or false, not {value!r}")
        if value.lower() != "false":
            level = _LOG_LEVELS[flag]
    return level, remaining + pending


def convert_file_settings(arguments: Sequence[str]) -> list[str]:
    """Return `arguments` with the settings that a reader's errors advise, such as `columns=`, as options."""
    if not arguments or arguments[0] not in _OPTION_COMMANDS:
        return list(arguments)
    return [f"--{text}" if text.startswith(_FILE_SETTINGS) else text for text in arguments]


def parse_settings(
    arguments: Sequence[str], options: dict[str, str], allowed_keys: Sequence[str] = ()
) -> tuple[list[str], dict[str, Any]]:
    """Return the positional `arguments`, and the settings in the others and in MLflow's `options`."""
    pairs = [*(argument.split("=", 1) for argument in arguments if "=" in argument), *options.items()]
    settings = {key.replace("-", "_"): value for key, value in pairs if value != _UNSET}
    if allowed_keys:
        from ..config.settings import check_keys

        check_keys(settings, allowed_keys)
    return [argument for argument in arguments if "=" not in argument], settings


def parse_recipe(
    arguments: Sequence[str], options: dict[str, str], default: str = "sample"
) -> tuple[str, dict[str, Any]]:
    names, settings = parse_settings(arguments, options)
    _reject_arguments(names[1:])
    return next(iter(names), default), settings


def parse_keys(
    arguments: Sequence[str], options: dict[str, str], allowed_keys: Sequence[str]
) -> dict[str, Any]:
    positional, settings = parse_settings(arguments, options, allowed_keys)
    _reject_arguments(positional)
    return settings


def _reject_arguments(arguments: Sequence[str]) -> None:
    if arguments:
        raise UserError(f"{arguments[0]!r} is not understood. Write settings with no spaces, as in data=FILE")


def format_records(records: Sequence[Record], as_json: bool, describe: Describe) -> Iterator[str]:
    for record in records:
        if as_json:
            yield json.dumps(record)
        else:
            yield from map(_replace_control_characters, describe(record))


def format_table(records: Sequence[Record], as_json: bool, get_cells: Describe) -> Iterator[str]:
    if as_json:
        return map(json.dumps, records)
    rows = [[*map(_replace_control_characters, get_cells(record))] for record in records]
    return iter(format_columns(rows))


def _replace_control_characters(text: str) -> str:
    """Return `text` with spaces for the control characters that a terminal would execute."""
    return "".join(character if character.isprintable() else " " for character in text)


def describe_key(key: str) -> Describe:
    return lambda record: [record[key]]


def describe_fields(record: Record) -> list[str]:
    return [f"{key}: {value}" for key, value in record.items()]


def describe_inspection(record: Record) -> Iterator[str]:
    noun = ("question" if record["kind"] == "questions" else "edge") + "s" * (record["count"] != 1)
    yield f"{record['file']}: {'' if record['complete'] else 'the first '}{record['count']:,} {noun}"
    yield from (f"  {role}: {', '.join(names)}" for role, names in record["columns"].items())
    if record["answer_counts"]:
        yield f"  Answers: {', '.join(f'{key} {count:,}' for key, count in record['answer_counts'].items())}"
    for question in record["questions"]:
        yield ""
        yield f"{question['id']}: {question['question']}"
        if question["context"]:
            yield f"  Context: {question['context']:.200}"
        for index, choice in enumerate(question["choices"]):
            yield f"{'*' if index == question['answer'] else ' '} {ascii_uppercase[index]}. {choice}"
    if record["edges"]:
        yield ""
        yield from (f"{head} | {relation} | {tail}" for head, relation, tail in record["edges"])
        yield from (f"{alias} = {name}" for alias, name in record["aliases"])


def describe_choices(
    choices: list[Record],
    answer: int | None,
    probabilities: Sequence[float] = (),
    evidence: Sequence[Any] = (),
) -> Iterator[str]:
    from ..inference.prediction_table import format_path

    for index, choice in enumerate(choices):
        percentage = f" ({probabilities[index]:.0%})" if probabilities else ""
        yield f"{'*' if index == answer else ' '} {ascii_uppercase[index]}. {choice['text']}{percentage}"
        paths = evidence[index][: None if index == answer else 1] if evidence else []
        yield from (f"      evidence:  {format_path(path)}" for path in paths)
        yield from (
            f"      linked by: {'; '.join(map(' '.join, path))}" for path in choice.get("relation_paths", ())
        )
        if choice["self_view"]:
            yield f"      self:      {' '.join(choice['self_view'])}"
        yield from (f"      consensus: {' '.join(edge)}" for edge in choice["consensus_view"])
        yield from (f"      path:      {'; '.join(map(' '.join, path))}" for path in choice["paths"])
        yield from (f"      fact:      {fact}" for fact in choice["facts"])
        yield from (f"      subgraph:  {' '.join(edge)}" for edge in choice["subgraph"][:3])


def describe_answer(answer: Record) -> Iterator[str]:
    yield from describe_choices(
        answer["knowledge"], answer["answer"], answer["probabilities"], answer["evidence"]
    )
    for image in answer["images"]:
        yield f"  Image for {image['keyword']}: {image['file']} ({image['licence']}) {image['caption']}"
    yield from (f"  {note}" for note in describe_caveats(answer))


def describe_caveats(answer: Record) -> Iterator[str]:
    if answer["abstained"]:
        yield f"Abstained: the graph supports none of the choices ({answer['unanswerable_probability']:.0%})"
    if answer["fallback"]:
        yield f"{_FALLBACK_REASONS[answer['fallback']]}, so the text model alone chose"
    if answer["truncated"]:
        yield f"Cut to fit max_tokens: {', '.join(answer['truncated'])}"
    for group in answer["indistinguishable_choices"]:
        yield f"The tokenizer cannot tell {' from '.join(ascii_uppercase[index] for index in group)}"


def describe_evaluation(record: Record) -> Iterator[str]:
    yield record["summary"]
    rows = [
        [f"{row['column']}={row['value']}", f"{row['accuracy']:.1%}", f"{row['questions']:,} questions"]
        for row in record["slices"]
    ]
    yield from format_columns([[*map(_replace_control_characters, row)] for row in rows]) if rows else ()


def get_version_cells(record: Record) -> list[str]:
    low, high = record["dev_interval"]
    aliases = " ".join(f"@{alias}" for alias in record["aliases"])
    accuracy = f"dev {record['dev_accuracy']:.1%} ({low:.1%} to {high:.1%})"
    data = record["data"] + " (ORACLE)" * record["oracle"]
    if record["updated_from"]:
        data += f", updated from {record['updated_from']}"
    return [record["model_uri"], aliases, accuracy, data, record["backbone"]]
