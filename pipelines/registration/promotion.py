"""Moves a registered model's `champion` alias, and records the evidence for each decision."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import mlflow
from mlflow.entities.model_registry import ModelVersion

from ...infra.errors import UserError
from ...infra.model_registry import find_version, get_version_uri, list_versions
from ..inference.versions import check_same_oracle_setting
from ..records import Promotion

Evidence = dict[str, Any]

ALIAS = "champion"
# A tag of the registered model, with the version numbers of its earlier champions, the latest last.
_HISTORY_TAG = "earlier_champions"
_MAX_HISTORY_LENGTH = 500


class ChampionAlias:
    """The `champion` alias of the registered model `name`, as it stood when this object was made."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._client = mlflow.MlflowClient()
        model = self._client.get_registered_model(name)
        self._number = model.aliases.get(ALIAS)
        self._history: list[int] = json.loads(model.tags.get(_HISTORY_TAG, "[]"))
        self._champion = find_version(f"models:/{name}/{self._number}") if self._number else None

    def promote(
        self,
        candidate: ModelVersion,
        compare: Callable[[ModelVersion, ModelVersion], Evidence],
        dry_run: bool,
    ) -> Promotion:
        """Move the alias to `candidate` if there is no champion, or if `compare` accepts it."""
        if self._champion is None:
            evidence = {"accepted": True, "basis": "first", "reason": "There was no champion"}
            return self._apply(candidate, evidence, self._history, dry_run)
        check_same_oracle_setting([candidate, self._champion])
        if get_version_uri(self._champion) == get_version_uri(candidate):
            evidence = {"accepted": False, "basis": "same", "reason": "It is the champion already"}
        else:
            evidence = compare(candidate, self._champion)
        return self._apply(candidate, evidence, [*self._history, int(self._champion.version)], dry_run)

    def roll_back(self, dry_run: bool) -> Promotion:
        """Move the alias to the latest earlier champion that still exists."""
        existing = {int(version.version) for version, _ in list_versions() if version.name == self._name}
        history = [number for number in self._history if number in existing - {int(self._number or 0)}]
        if not history:
            raise UserError(f"{self._name} has no earlier champion to go back to")
        evidence = {"accepted": True, "basis": "rollback", "reason": "It was the champion before"}
        return self._apply(
            find_version(f"models:/{self._name}/{history[-1]}"), evidence, history[:-1], dry_run
        )

    def _apply(
        self, version: ModelVersion, evidence: Evidence, history: list[int], dry_run: bool
    ) -> Promotion:
        uri = get_version_uri(version)
        evidence["against"] = self._champion and get_version_uri(self._champion)
        is_promoted = evidence["accepted"] and not dry_run
        outcome = "would be promoted" if evidence["accepted"] else "is not promoted"
        if is_promoted:
            if self._client.get_registered_model(self._name).aliases.get(ALIAS) != self._number:
                raise UserError(f"The champion of {self._name} changed during the comparison. Run it again")
            self._client.set_registered_model_alias(self._name, ALIAS, version.version)
            history_json = json.dumps(history[-_MAX_HISTORY_LENGTH:])
            self._client.set_registered_model_tag(self._name, _HISTORY_TAG, history_json)
            outcome = "is now the champion"
        if not dry_run and evidence["basis"] != "same":
            # Each decision has its own tag, so that it never overwrites the evidence for an earlier one.
            key = f"promotion.{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
            self._client.set_model_version_tag(self._name, version.version, key, json.dumps(evidence))
        champion_uri = uri if is_promoted else evidence["against"]
        summary = f"{uri} {outcome}. {evidence['reason']}"
        return Promotion(
            model_uri=uri, promoted=is_promoted, champion=champion_uri, **evidence, summary=summary
        )
