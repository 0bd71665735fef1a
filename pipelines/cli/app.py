"""The `mvp` command. Each command imports its module when it runs, so that help and errors are fast."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from io import TextIOWrapper
from operator import itemgetter
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Literal

from cyclopts import App, Parameter

from ...features.data.answers import AnswerFormat
from ...infra.console import PACKAGE_LOGGER, get_logger
from ...infra.errors import UserError, redact_secrets
from ...infra.process import configure_imports
from ...models.errors import ModelError
from . import formatting
from .ask import ask
from .formatting import Record, describe_key, format_records, parse_keys, parse_recipe, parse_settings
from .options import Backbone, Columns, Device, Encoding, Json, Names

logger = get_logger(__name__)

app = App(
    name="mvp",
    help="Train and ship multiple-choice question answerers that read a knowledge graph.",
    help_epilogue="--verbose adds debug messages and tracebacks. --quiet shows only warnings and errors.",
    default_parameter=Parameter(negative=()),
    version_flags=(),
    result_action="return_value",
)

# Libraries that raise their own exception types when a disk is full or a server is unreachable.
_STORE_NAMES = {
    "mlflow": "MLflow",
    "sqlalchemy": "A database",
    "_duckdb": "The feature store",
    "safetensors": "A weights file",
}
# The keys of every command that runs a registered model on a data set.
_MODEL_KEYS = ("data", "split", "encoding", "columns", "device", "backbone")

SelfView = Annotated[
    Literal["relevant", "longest", "paper"], Parameter(help="The rule that picks one edge for each choice.")
]
Views = Annotated[
    Literal["none", "self", "consensus", "multi", "multi-hop"], Parameter(help="The text views to show.")
]
Holdout = Annotated[Path | None, Parameter(help="Labelled questions unseen by both models, instead of dev.")]


@app.command
def inspect(
    file: Path,
    /,
    *,
    answer_format: AnswerFormat = "auto",
    encoding: Encoding = "auto",
    columns: Columns = "auto",
    names: Names = "auto",
    as_json: Json = False,
) -> Iterator[str]:
    """Show how a file of questions or a graph is read."""
    from ..inspection import inspect

    record = inspect(file, answer_format=answer_format, encoding=encoding, columns=columns, names=names)
    return format_records([record], as_json, formatting.describe_inspection)


@app.command
def knowledge(
    file: Path,
    /,
    *,
    graph: Annotated[str, Parameter(help="A graph file, or conceptnet.")],
    train: Annotated[Path | None, Parameter(help="Labelled questions for the consensus view.")] = None,
    views: Views = "multi",
    m: Annotated[int, Parameter(help="The number of neighbours in the consensus view.")] = 3,
    self_view: SelfView = "relevant",
    dictionary: Annotated[Path | None, Parameter(help="The only concepts to link, one a line.")] = None,
    aliases: Annotated[Path | None, Parameter(help="A table with the columns alias and name.")] = None,
    answer_format: AnswerFormat = "auto",
    encoding: Encoding = "auto",
    columns: Columns = "auto",
    names: Names = "auto",
    as_json: Json = False,
) -> Iterator[str]:
    """Show what retrieval finds for a file of questions."""
    from ..knowledge import knowledge

    def describe_record(record: Record) -> Iterator[str]:
        yield " ".join(filter(None, (f"{record['id']}:", record["context"], record["question"])))
        yield f"  Entities: {'; '.join(record['entities']) or '(none)'}"
        yield from formatting.describe_choices(record["choices"], record["answer"])

    options = {"m": m, "self_view": self_view, "dictionary": dictionary, "answer_format": answer_format}
    options |= {"aliases": aliases, "encoding": encoding, "columns": columns, "names": names}
    records = knowledge(file, graph, train=train, views=views, **options)
    return format_records(records, as_json, describe_record)


@app.command
def features(*settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Retrieve, validate and store knowledge: mvp features [RECIPE] [KEY=VALUE ...]"""
    from ..features import features

    recipe, overrides = parse_recipe(settings, options)
    return format_records([features(recipe, **overrides)], as_json, formatting.describe_fields)


@app.command
def train(*settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Train, evaluate and register a model: mvp train [RECIPE] [KEY=VALUE ...]

    The usual keys are data, graph, backbone, train_size, epochs, seed and name. data=none needs only a graph.
    """
    from ..train import train

    recipe, overrides = parse_recipe(settings, options)
    return format_records([train(recipe, **overrides)], as_json, describe_key("model_uri"))


@app.command
def pretrain(*settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Run MKE's self-supervised stage: mvp pretrain [RECIPE] [text=FILE] [KEY=VALUE ...]

    It prints the URI to give mvp train as start_from.
    """
    from ..pretrain import pretrain

    recipe, overrides = parse_recipe(settings, options, default="mke-sample")
    return format_records([pretrain(recipe, **overrides)], as_json, describe_key("uri"))


@app.command
def tune(*settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Search for the best settings, and register that model: mvp tune [RECIPE] [trials=8] [space=FILE]

    Any other KEY=VALUE applies to every trial, and removes that key from the search.
    """
    from ..tune import tune

    recipe, overrides = parse_recipe(settings, options)
    return format_records([tune(recipe, **overrides)], as_json, describe_key("model_uri"))


@app.command
def evaluate(model: str, /, *settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Score a registered model: mvp evaluate MODEL [data=NAME] [split=dev] [slice=COLUMN]"""
    overrides = parse_keys(settings, options, [*_MODEL_KEYS, "answer_format", "slice"])
    from ..evaluate import evaluate

    return format_records([evaluate(model, **overrides)], as_json, formatting.describe_evaluation)


@app.command
def update(model: str, /, *settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Register a model's weights with a new graph: mvp update MODEL graph=FILE [aliases=FILE] [name=NAME]"""
    overrides = parse_keys(
        settings, options, ["graph", "aliases", "name", "encoding", "columns", "names", "device", "backbone"]
    )
    from ..update import update

    return format_records([update(model, **overrides)], as_json, describe_key("model_uri"))


@app.command
def promote(
    model: str,
    /,
    *,
    holdout: Holdout = None,
    answer_format: AnswerFormat = "auto",
    encoding: Encoding = "auto",
    columns: Columns = "auto",
    dry_run: Annotated[bool, Parameter(help="Report the outcome, and change nothing.")] = False,
    force: Annotated[bool, Parameter(help="Move the alias with no comparison.")] = False,
    rollback: Annotated[bool, Parameter(help="Restore the previous champion. MODEL may be a name.")] = False,
    device: Device = "auto",
    as_json: Json = False,
) -> Iterator[str]:
    """Make a version, such as models:/sample/2, the champion if it beats the current one."""
    from ..promote import promote

    flags = {"dry_run": dry_run, "force": force, "rollback": rollback}
    result = promote(
        model,
        holdout=holdout,
        answer_format=answer_format,
        encoding=encoding,
        columns=columns,
        device=device,
        **flags,
    )
    return format_records([result], as_json, describe_key("summary"))


@app.command
def models(name: str | None = None, /, *, as_json: Json = False) -> Iterator[str]:
    """List registered versions, with their aliases and dev accuracy."""
    from ..versions import models

    return formatting.format_table(models(name), as_json, formatting.get_version_cells)


@app.command
def ensemble(*settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Combine registered models into a new one: mvp ensemble MODEL MODEL... [method=weighted] [name=ensemble]

    The methods are weighted, mean and vote. A recipe that lists members may replace the models.
    """
    arguments, overrides = parse_settings(settings, options)
    from ..ensemble import ensemble

    # `mlflow run` passes all the URIs as one argument.
    members = [member for text in arguments for member in (text.split() if ":/" in text else [text])]
    return format_records([ensemble(*members, **overrides)], as_json, describe_key("model_uri"))


@app.command
def submit(model: str, /, *settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Write and check a leaderboard's file: mvp submit MODEL data=NAME out=FILE"""
    overrides = parse_keys(settings, options, [*_MODEL_KEYS, "out", "questions"])
    from ..submit import submit

    return format_records([submit(model, **overrides)], as_json, describe_key("file"))


@app.command
def study(*settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Make one of the paper's tables or figures: mvp study NAME [seeds=3] [rows=A,B] [columns=C] [split=dev]

    Any recipe's KEY=VALUE applies to every cell. With no NAME, it lists the studies.
    """
    name, overrides = parse_recipe(settings, options, default="")
    from ..study import list_studies, study

    if not name:
        return formatting.format_table(list_studies(), as_json, itemgetter("name", "title"))
    return format_records([study(name, **overrides)], as_json, lambda record: record["table"].splitlines())


@app.command
def report(*settings: str, as_json: Json = False, **options: str) -> Iterator[str]:
    """Write one page about a model, or about two: mvp report MODEL [MODEL] [out=report.html] [data=FILE]"""
    uris, overrides = parse_settings(settings, options, [*_MODEL_KEYS, "out", "answer_format", "slice"])
    from ..report import report

    return format_records([report(*uris, **overrides)], as_json, describe_key("file"))


@app.command
def predict(
    model: str,
    file: Path,
    /,
    *,
    out: Annotated[Path | None, Parameter(help="A CSV file to write the answers to.")] = None,
    encoding: Encoding = "auto",
    columns: Columns = "auto",
    device: Device = "auto",
    backbone: Backbone = None,
    as_json: Json = False,
) -> Iterator[str]:
    """Answer a file of questions with a registered model, such as models:/sample/1."""
    from ..predict import predict

    def describe_record(record: Record) -> list[str]:
        letter = ascii_uppercase[record["answer"]]
        answer = f"{record['id']}: {letter}. {record['text']} ({max(record['probabilities']):.0%})"
        return [". ".join([answer, *formatting.describe_caveats(record)])]

    records = predict(
        model, file, out=out, encoding=encoding, columns=columns, device=device, backbone=backbone
    )
    return iter([str(out)]) if out and not as_json else format_records(records, as_json, describe_record)


app.command(ask)


@app.command
def cache(*, clear: bool = False, as_json: Json = False) -> Iterator[str]:
    """Show the cache of frozen layers, or empty it with --clear."""
    from ..cache import cache

    def describe_record(record: Record) -> list[str]:
        usage = f"{record['bytes'] / 1e9:.2f} GB of at most {record['limit_bytes'] / 1e9:g} GB"
        return [f"{record['folder']}: {record['shards']:,} shards, {usage}"]

    return format_records([cache(clear=clear)], as_json, describe_record)


def _describe_error(error: Exception) -> str | None:
    """Return the message for `error`, or None if it is a bug, which needs its traceback."""
    if isinstance(error, UserError | ModelError | OSError):
        return str(error)
    # Matched by module name, so that a light command need not import these libraries.
    if not (store := _STORE_NAMES.get(type(error).__module__.split(".")[0])):
        return None
    # Further lines hold SQL and its values, unless the first introduces a list of failures.
    first_line, *other_lines = str(error).strip().splitlines() or [type(error).__name__]
    cause = " ".join([first_line, *other_lines[-1:]]) if first_line.endswith(":") else first_line
    return f"{store} failed. Once the cause is fixed, the same command resumes. Cause: {cause}"


def _run_command(arguments: Sequence[str]) -> None:
    log_level, arguments = formatting.parse_log_level(arguments)
    PACKAGE_LOGGER.setLevel(log_level)
    if log_level > logging.INFO:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    arguments = formatting.convert_file_settings(arguments)
    command, bound, _ = app.parse_args(arguments, exit_on_error=True, print_error=True)
    # Libraries print as they work, and standard output is reserved for the result.
    with redirect_stdout(sys.stdout if command == app.help_print else sys.stderr):
        lines = command(*bound.args, **bound.kwargs)
    sys.stdout.writelines(f"{line}\n" for line in lines or ())
    sys.stdout.flush()


def main(arguments: Sequence[str] | None = None) -> None:
    configure_imports()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM stops a command as Ctrl-C does.
    sys.excepthook = lambda _, error, __: logger.error("Unexpected error", exc_info=error)  # For redaction.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a character.
    try:
        _run_command(sys.argv[1:] if arguments is None else arguments)
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if (message := _describe_error(error)) is None:
            raise
        logger.debug("The command failed", exc_info=error)
        sys.exit(f"Error: {redact_secrets(message)}")
    except KeyboardInterrupt:
        print("Stopped. The same command resumes from here.", file=sys.stderr)
        sys.exit(130)
