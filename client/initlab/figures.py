"""A figure that the service renders."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from initlab.aliases import Json
from initlab.connection import Connection
from initlab.references import Reference


@dataclass(frozen=True)
class Figure:
    """It shows itself in a notebook."""

    _connection: Connection
    _reference: Reference
    name: str
    options: Json

    def content(self, format: str = "svg") -> bytes:
        """As `svg`, `png`, `pdf`, or the Vega-Lite `json` that it is rendered from."""
        path = self._reference.file_path(self.name, format)
        return b"".join(self._connection.chunks(path, self.options))

    def save(self, target: str | PathLike[str]) -> None:
        """In the format that the file's suffix names."""
        path = self._reference.file_path(self.name, Path(target).suffix.lstrip(".").lower())
        self._connection.save(path, Path(target), self.options)

    def _repr_svg_(self) -> str:
        return self.content().decode()

    def __repr__(self) -> str:
        return f"<Figure {self.name!r} of {self._reference}>"
