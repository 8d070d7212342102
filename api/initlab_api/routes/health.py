"""Probes for an orchestrator. They need no token, and so name no address."""

from fastapi import APIRouter

from initlab_api.dependencies import ServiceDep
from initlab_shared.errors import Unavailable
from initlab_shared.schemas.service import Health
from initlab_shared.store.db import revision
from initlab_shared.store.db.database import OUTAGES, outage_reason

router = APIRouter(tags=["operation"])


@router.get("/healthz")
async def get_health() -> Health:
    """Whether the API's process answers."""
    return Health()


@router.get("/readyz")
def get_readiness(service: ServiceDep) -> Health:
    """Whether the database, the broker and the artifact store work. A 503 names what is down."""
    down = []
    try:
        with service.database.read() as db:
            revision.require_current(db)
            service.artifacts.require_mark(db)
    except OUTAGES as error:
        down.append(outage_reason(error))
    except Unavailable as error:
        down.append(str(error))
    if not service.notifier.reachable():
        down.append("The broker is unreachable: jobs are accepted, but idle workers start none.")
    if down:
        raise Unavailable(" ".join(down))
    return Health()
