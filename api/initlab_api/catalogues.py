"""What can be asked for, and who would run it."""

from fastapi import APIRouter

from initlab_api.dependencies import DatabaseDep, Reader
from initlab_shared import catalogue
from initlab_shared.catalogue import CatalogueEntry
from initlab_shared.results import Record
from initlab_shared.specs.plugins import Plugin
from initlab_shared.store import workers
from initlab_shared.store.database import Database
from initlab_shared.store.tokens import Role
from initlab_shared.store.workers import Worker
from initlab_shared.views import Page

router = APIRouter(tags=["catalogues"])


class Me(Record):
    owner: str
    """The owner of what you submit. It is `local` without a token."""
    role: Role
    """A `reader` changes nothing, a `member` their own requests, and an `admin` anyone's."""


@router.get("/v1/networks")
def list_networks(database: DatabaseDep) -> Page[CatalogueEntry]:
    """The built-in networks and the workers' plug-ins, with their options."""
    return Page(items=catalogue.networks(_plugins(database)))


@router.get("/v1/initializers")
def list_initializers(database: DatabaseDep) -> Page[CatalogueEntry]:
    """The built-in initializers and the workers' plug-ins, with formula, source and options."""
    return Page(items=catalogue.initializers(_plugins(database)))


@router.get("/v1/workers")
def list_workers(database: DatabaseDep) -> Page[Worker]:
    """The live workers, with their devices, slots and jobs."""
    with database.read() as db:
        return Page(items=workers.describe_live(db))


@router.get("/v1/me")
def get_me(caller: Reader) -> Me:
    """Who the service takes you for."""
    return Me(owner=caller.owner, role=caller.role)


def _plugins(database: Database) -> list[Plugin]:
    with database.read() as db:
        return workers.plugins(workers.known(db))
