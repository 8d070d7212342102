"""The catalogues of networks and initializers, the workers, and the caller."""

from fastapi import APIRouter

from initlab_api.dependencies import DatabaseDep, Reader
from initlab_shared.schemas import catalogue
from initlab_shared.schemas.base import Page
from initlab_shared.schemas.catalogue import CatalogueEntry
from initlab_shared.schemas.service import Me
from initlab_shared.schemas.workers import Worker
from initlab_shared.specs.plugins import Plugin
from initlab_shared.store import workers
from initlab_shared.store.db.database import Database

router = APIRouter(tags=["catalogues"])


@router.get("/v1/networks")
def list_networks(database: DatabaseDep) -> Page[CatalogueEntry]:
    """The built-in networks and the workers' plug-ins, with their options."""
    return Page(items=catalogue.entries("network", _plugins(database)))


@router.get("/v1/initializers")
def list_initializers(database: DatabaseDep) -> Page[CatalogueEntry]:
    """The built-in initializers and the workers' plug-ins, with formula, source and options."""
    return Page(items=catalogue.entries("initializer", _plugins(database)))


@router.get("/v1/workers")
def list_workers(database: DatabaseDep) -> Page[Worker]:
    """The live workers, with their devices, slots and jobs."""
    with database.read() as db:
        return Page(items=workers.describe_live(db))


@router.get("/v1/me")
def get_me(caller: Reader) -> Me:
    """The owner and role of your token."""
    return Me(owner=caller.owner, role=caller.role)


def _plugins(database: Database) -> list[Plugin]:
    with database.read() as db:
        return workers.plugins(workers.known(db))
