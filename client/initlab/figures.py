"""The figures and tables that the service draws."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from urllib.parse import quote

from initlab.connection import Connection, Json
from initlab.references import Reference

TABLE_FORMATS = ("md", "tex")


def address(reference: Reference, name: str, format: str) -> str:
    shelf = "tables" if format in TABLE_FORMATS else "figures"
    return f"{reference.path}/{shelf}/{quote(f'{name}.{format}', safe='')}"


@dataclass(frozen=True)
class Figure:
    """It shows itself in a notebook."""

    _connection: Connection
    _reference: Reference
    name: str
    options: Json

    def content(self, format: str = "svg") -> bytes:
        """As `svg`, `png`, `pdf`, or the Vega-Lite `json` that it is drawn from."""
        path = address(self._reference, self.name, format)
        return b"".join(self._connection.chunks(path, self.options))

    def save(self, target: str | PathLike[str]) -> None:
        """In the format that the file's suffix names."""
        path = address(self._reference, self.name, Path(target).suffix.lstrip(".").lower())
        self._connection.save(path, Path(target), self.options)

    def _repr_svg_(self) -> str:
        return self.content().decode()

    def __repr__(self) -> str:
        return f"<Figure {self.name!r} of {self._reference}>"
