"""The options that several commands share."""

from typing import Annotated, Literal

from cyclopts import Parameter

Json = Annotated[bool, Parameter(name="--json", help="Write only JSON to standard output.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Parameter(help="Where the model runs.")]
Encoding = Annotated[str, Parameter(help="The text encoding of the files, such as cp1250.")]
Columns = Annotated[str, Parameter(help="Your column names, as in question:Item,choices:Yes+No,answer:Key.")]
Names = Annotated[str, Parameter(help="A table that names a graph's identifiers, or none to keep them.")]
Backbone = Annotated[str | None, Parameter(help="Another name or directory for the model's frozen weights.")]
