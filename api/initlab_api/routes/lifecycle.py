"""The routes that jobs and analyses have in common: submit, edit, cancel, retry and delete."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Body, Response
from pydantic import BaseModel
from sqlalchemy import Connection

from initlab_api.dependencies import DatabaseDep, IdPath, Member, WakeDep
from initlab_api.replies import reply
from initlab_shared.specs.jobs import Edit
from initlab_shared.store import idempotency
from initlab_shared.store.db.database import Database
from initlab_shared.store.jobs import requests
from initlab_shared.store.search import listing
from initlab_shared.store.tokens import Caller

_COLLECTIONS = {"training": "/v1/jobs", "analysis": "/v1/analyses"}


def accept(
    database: Database,
    wake: Callable[..., None],
    caller: Caller,
    kind: str,
    place: Callable[[Connection], tuple[int, bool]],
    key: str | None = None,
    request: BaseModel | None = None,
) -> Response:
    """Commit what `place` queues, and only then tell the workers."""
    with database.write() as db:
        asked = request and request.model_dump()
        job_id, reused = idempotency.once(db, caller.owner, key, asked, lambda: place(db))
        view = listing.one(db, kind, job_id, caller.owner)
    if view["state"] == "queued":
        wake(view["spec"].get("device"))
    return reply(view | {"reused": reused}, 202, {"Location": f"{_COLLECTIONS[kind]}/{job_id}"})


def add_routes(
    router: APIRouter, kind: str, view: type[BaseModel], submitted: type[BaseModel]
) -> None:
    one, noun = f"{_COLLECTIONS[kind]}/{{id}}", listing.NOUNS[kind]

    @router.patch(one, response_model=view, name=f"edit_{noun}")
    def edit(
        id: IdPath,
        changes: Annotated[Edit, Body(examples=[{"name": "baseline", "tags": ["keep"]}])],
        caller: Member,
        database: DatabaseDep,
    ) -> Response:
        """Change the name, tags, notes or priority of your request."""
        with database.write() as db:
            requests.edit(db, caller, kind, id, changes)
            return reply(listing.one(db, kind, id, caller.owner))

    @router.post(f"{one}/cancel", response_model=view, name=f"cancel_{noun}")
    def cancel(id: IdPath, caller: Member, database: DatabaseDep) -> Response:
        """Withdraw your request. The run stops unless someone else still wants it."""
        with database.write() as db:
            requests.cancel(db, caller, kind, id)
            return reply(listing.one(db, kind, id, caller.owner))

    @router.post(f"{one}/retry", response_model=submitted, status_code=202, name=f"retry_{noun}")
    def retry(id: IdPath, caller: Member, database: DatabaseDep, wake: WakeDep) -> Response:
        """Ask again for what failed or was cancelled. An end is final, so the id is a new one."""
        return accept(database, wake, caller, kind, lambda db: requests.retry(db, caller, kind, id))

    @router.delete(one, status_code=204, name=f"delete_{noun}")
    def delete(id: IdPath, caller: Member, database: DatabaseDep) -> None:
        """Delete your request. The results go too, unless someone else asked for them.

        An admin who has no request for it deletes everyone's.
        """
        with database.write() as db:
            requests.remove(db, caller, kind, id)
