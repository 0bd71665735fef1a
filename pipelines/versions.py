"""`mvp models`: lists the registered versions."""

from ..infra.errors import UserError
from ..infra.model_registry import get_version_uri, list_versions
from .records import Version


def models(name: str | None = None) -> list[Version]:
    """Return each version that mvpqa registered, or only those of `name`, sorted by name and number."""
    records: list[Version] = [
        {
            "model_uri": get_version_uri(version),
            "name": version.name,
            "version": int(version.version),
            "aliases": aliases,
            "data": version.tags["data"],
            "backbone": version.tags["backbone"],
            "dev_accuracy": float(version.tags["dev_accuracy"]),
            "dev_interval": [float(version.tags[f"dev_accuracy_{bound}"]) for bound in ("low", "high")],
            "oracle": version.tags["oracle"] == "true",
            "generated": version.tags.get("generated") == "true",
            "updated_from": version.tags.get("updated_from"),
            "run_id": version.run_id,
        }
        for version, aliases in list_versions()
        if name in (None, version.name)
    ]
    if name and not records:
        raise UserError(f"No model is registered as {name!r}. `mvp models` lists them all")
    return sorted(records, key=lambda record: (record["name"], record["version"]))
