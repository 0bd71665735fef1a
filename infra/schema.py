"""Explicit schemas for stored JSON, so that renaming an attribute cannot change a file format."""

from collections.abc import Callable, Mapping
from typing import Any


class Schema[T]:
    """A mapping between the keys of a stored object and the attributes of `cls`.

    `fields` maps each stored key to an attribute's name, or to that name and the schema of a nested object.
    """

    def __init__(self, cls: Callable[..., T], fields: Mapping[str, str | tuple[str, Schema[Any]]]) -> None:
        self._cls = cls
        self._fields = {
            key: (field, None) if isinstance(field, str) else field for key, field in fields.items()
        }

    def dump(self, value: T) -> dict[str, Any]:
        """Return `value` as a dictionary under the stored keys."""
        stored = {}
        for key, (attribute, schema) in self._fields.items():
            item = getattr(value, attribute)
            stored[key] = schema.dump(item) if schema and item is not None else item
        return stored

    def load(self, stored: Mapping[str, Any]) -> T:
        """Return the object that `stored` describes. A key that an older format lacks takes its default."""
        arguments = {}
        for key in self._fields.keys() & stored.keys():
            attribute, schema = self._fields[key]
            item = stored[key]
            arguments[attribute] = schema.load(item) if schema and item is not None else item
        return self._cls(**arguments)
