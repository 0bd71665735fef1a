"""`mvp ensemble`: combines registered models, and registers the result."""

from pathlib import Path
from typing import Any

from ..infra.errors import UserError
from ..infra.model_registry import find_version, get_version_uri
from ..infra.process import raise_gc_threshold
from ..infra.tracking import start_run
from .config.ensemble_recipe import EnsembleRecipe
from .config.settings import read_settings
from .inference.versions import check_same_oracle_setting
from .records import Combined
from .registration.ensembling import collect_member_answers, fit_and_register, load_member, merge_lineages


@raise_gc_threshold()
def ensemble(*models: str | Path, **overrides: Any) -> Combined:
    """Combine `models`, which are URIs of registered versions, or one recipe that lists them as `members`."""
    is_recipe = len(models) == 1 and ":/" not in str(models[0])
    settings = read_settings(models[0], EnsembleRecipe.model_fields) if is_recipe else {"members": models}
    recipe = EnsembleRecipe.from_mapping(settings | overrides)
    versions = {get_version_uri(version): version for version in map(find_version, recipe.members)}
    if len(versions) < 2:
        raise UserError("An ensemble needs at least two different models")
    check_same_oracle_setting([*versions.values()])
    members, lineages = zip(*map(load_member, versions), strict=True)
    answers, lineage = collect_member_answers(recipe, [*versions.values()], members, merge_lineages(lineages))

    parameters = {f"ensemble.{key}": value for key, value in recipe.model_dump().items()}
    parameters["ensemble.members"] = " ".join(versions)
    with start_run(recipe.name, parameters, lineage.tags) as run_id:
        return Combined(**fit_and_register(run_id, recipe, [*versions], members, lineage, answers))
