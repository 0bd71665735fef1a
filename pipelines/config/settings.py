"""Reads and validates settings from YAML files and `key=value` arguments, with one message per error."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from ...features.data.text_files import read_lines
from ...infra.errors import UserError

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"

NonEmptyText = Annotated[str, Field(min_length=1)]
NonNegativeAmount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def require_pattern(pattern: str, description: str) -> AfterValidator:
    """Return a validator for `pattern` whose error shows `description`, where Pydantic's shows the regex."""

    def check_pattern(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {description}")
        return text

    return AfterValidator(check_pattern)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        check_keys(values, cls.model_fields)
        try:
            return cls(**{key: str(v) if isinstance(v, Path) else v for key, v in values.items()})
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            reasons = [detail["msg"] for detail in error.errors() if detail["loc"][0] == key]
            requirement = ", or ".join(re.sub("^.*?(?=should )", "", reason) for reason in reasons)
            raise UserError(f"{key}={values[key]} is not allowed: it {requirement}") from None

    @classmethod
    def pop_from(cls, settings: dict[str, Any]) -> Self:
        """Remove this class's keys from `settings`, and return them validated."""
        return cls.from_mapping({key: settings.pop(key) for key in cls.model_fields if key in settings})


def check_keys(keys: Collection[str], allowed_keys: Collection[str], error_prefix: str = "") -> None:
    for key in keys:
        if key not in allowed_keys:
            suggestion = get_close_matches(str(key), allowed_keys, n=1, cutoff=0)[0]
            raise UserError(f"{error_prefix}{key!r} is not a setting. Did you mean {suggestion!r}?")


def list_shipped_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.yaml"))


def read_settings(
    recipe: str | Path,
    allowed_keys: Collection[str],
    directory: Path = Path(),
    visited_paths: tuple[Path, ...] = (),
) -> dict[str, Any]:
    """Return the settings of `recipe`, a shipped name or a file, merged over the recipe that it `extends`."""
    shipped_names = list_shipped_recipes()
    path = directory / Path(recipe).expanduser()
    if recipe in shipped_names:
        path = RECIPE_DIRECTORY / f"{recipe}.yaml"
    if not path.is_file():
        raise UserError(f"{recipe} is no file and no shipped recipe. Choose from: {', '.join(shipped_names)}")
    if path.resolve() in visited_paths:
        raise UserError(f"{path} extends itself")
    settings = read_yaml(path)
    check_keys(settings, [*allowed_keys, "extends"], f"{path}: ")
    if parent := settings.pop("extends", None):
        return (
            read_settings(str(parent), allowed_keys, path.parent, (*visited_paths, path.resolve())) | settings
        )
    return settings


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        # Values stay text until their key gives them a type, as on the command line: `name: no` is a name.
        content = yaml.load("".join(read_lines(path)), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` lines, and has none")
    return content
