"""`mvp promote`: moves a registered model's `champion` alias, on evidence, by force, or back."""

from pathlib import Path
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from ..features.data.answers import AnswerFormat
from ..infra.errors import UserError
from ..infra.model_registry import find_version
from ..infra.process import raise_gc_threshold
from .evaluation.comparison import compare_on_dev, compare_on_holdout
from .records import Promotion
from .registration.promotion import ALIAS, ChampionAlias


@raise_gc_threshold()
def promote(
    model: str,
    *,
    holdout: str | Path | None = None,
    answer_format: AnswerFormat = "auto",
    encoding: str = "auto",
    columns: str = "auto",
    dry_run: bool = False,
    force: bool = False,
    rollback: bool = False,
    device: str = "auto",
) -> Promotion:
    """Promote `model` if it beats the champion. `accepted` is what `promoted` would be without `dry_run`."""
    if bool(holdout) + force + rollback > 1:
        raise UserError("Give only one of --holdout, --force and --rollback")

    def compare_versions(candidate: ModelVersion, champion: ModelVersion) -> dict[str, Any]:
        if force:
            return {"accepted": True, "basis": "forced", "reason": "The move was forced, with no comparison"}
        if holdout:
            return compare_on_holdout(
                candidate, champion, Path(holdout), answer_format, encoding, columns, device
            )
        return compare_on_dev(candidate, champion)

    version = find_version(f"models:/{model}@{ALIAS}" if rollback and ":/" not in model else model)
    alias = ChampionAlias(version.name)
    return alias.roll_back(dry_run) if rollback else alias.promote(version, compare_versions, dry_run)
