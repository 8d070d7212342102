"""Keyset paging over jobs, which neither repeats nor skips one while jobs arrive and run."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import AwareDatetime, Field, TypeAdapter
from sqlalchemy import ColumnElement, Connection, Row, and_, case, literal, or_, select

from initlab_shared.errors import Invalid
from initlab_shared.specs.base import Id, Title
from initlab_shared.store.db.dialects import now
from initlab_shared.store.db.tables import jobs
from initlab_shared.store.search.filters import JobFilter

_VALUES: dict[str, Any] = {
    "number": Annotated[float, Field(allow_inf_nan=False)],
    "time": AwareDatetime,
    "boolean": bool,
    "word": Title,
    "text": Title,
}
_CURSORS = {
    kind: TypeAdapter[Any](tuple[str, AwareDatetime, value | None, Id])  # type: ignore[valid-type]
    for kind, value in _VALUES.items()
}


@dataclass(frozen=True)
class Paging:
    limit: int
    sort: str = "-id"
    cursor: str | None = None


def page(
    db: Connection, columns: Sequence[ColumnElement[Any]], chosen: JobFilter, paging: Paging
) -> tuple[list[Row[*tuple[Any, ...]]], str | None]:
    """Rows of `jobs`, with the cursor of the next page. Nulls come last, and ids break ties.

    A result that was not final when the first page was read sorts as null, so that no job moves
    between pages.
    """
    name, descending = paging.sort.removeprefix("-"), paging.sort.startswith("-")
    field = chosen.field(db, name, "sort")
    if field.personal or name == "state":
        raise Invalid(f"Jobs cannot be sorted by {name}, which can change.", field="sort")
    cursors = _CURSORS[field.kind]
    query = select(*columns).where(chosen.where(db))
    as_of: ColumnElement[datetime] = now()
    if paging.cursor is not None:
        first_read, value, last_id = _decode(cursors, paging)
        as_of = literal(first_read, as_of.type)
    key = field.column
    if field.final_at is not None:
        key = case((field.final_at < as_of, key))
    if paging.cursor is not None:
        query = query.where(_after(key, value, last_id, descending))
    order = [jobs.c.id.desc() if descending else jobs.c.id.asc()]
    if name != "id":
        order.insert(0, (key.desc() if descending else key.asc()).nulls_last())
    query = query.add_columns(
        as_of.label("as_of"), key.label("sort_key"), jobs.c.id.label("row_id")
    )
    rows = list(db.execute(query.order_by(*order).limit(paging.limit + 1)))
    if len(rows) <= paging.limit:
        return rows, None
    last = rows[paging.limit - 1]
    position = cursors.validate_python((paging.sort, last.as_of, last.sort_key, last.row_id))
    return rows[: paging.limit], urlsafe_b64encode(cursors.dump_json(position)).decode().rstrip("=")


def _decode(cursors: TypeAdapter[Any], paging: Paging) -> tuple[datetime, Any, int]:
    try:
        sort, as_of, value, last_id = cursors.validate_json(urlsafe_b64decode(f"{paging.cursor}=="))
        if sort == paging.sort and 1 < as_of.year < 9999:
            return as_of, value, last_id
    except ValueError:
        pass
    raise Invalid("Pass `next_cursor` as it came, with the same sort.", field="cursor")


def _after(
    key: ColumnElement[Any], value: Any, last_id: int, descending: bool
) -> ColumnElement[bool]:
    later_id = jobs.c.id < last_id if descending else jobs.c.id > last_id
    if key is jobs.c.id:
        return later_id
    if value is None:
        return and_(key.is_(None), later_id)
    bound = literal(value, key.type if isinstance(value, datetime) else None)
    return or_(
        key < bound if descending else key > bound, and_(key == bound, later_id), key.is_(None)
    )
