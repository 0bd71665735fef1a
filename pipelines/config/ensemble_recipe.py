"""The settings of `mvp ensemble`. docs/search.md explains each key."""

from pydantic import Field

from ...models.scoring.ensemble import Method
from .recipe import Columns, Device, Name
from .settings import NonEmptyText, Settings


class EnsembleRecipe(Settings):
    members: list[NonEmptyText] = Field(default_factory=list)
    method: Method = "weighted"
    name: Name = "ensemble"
    data: NonEmptyText = "auto"
    encoding: NonEmptyText = "auto"
    columns: Columns = "auto"
    one_at_a_time: bool = False
    device: Device = "auto"
