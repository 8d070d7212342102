"""Submitting and finding jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Response
from sqlalchemy import Connection

from initlab_api.dependencies import (
    DatabaseDep,
    FilterDep,
    IdempotencyKey,
    IdPath,
    Member,
    PagingDep,
    Reader,
    WakeDep,
)
from initlab_api.replies import reply
from initlab_api.routes import lifecycle
from initlab_shared.schemas.base import Page
from initlab_shared.schemas.jobs import Job, SubmittedJob
from initlab_shared.specs.jobs import JobRequest
from initlab_shared.store.jobs import submissions
from initlab_shared.store.search import listing

router = APIRouter(tags=["jobs"])

_EXAMPLES: dict[str, Any] = {
    "trial": {
        "summary": "A few seconds on generated data",
        "value": {
            "network": {"name": "mlp", "depth": 1, "width": 64, "activation": "sigmoid"},
            "initializer": {"name": "nspl", "alpha": 2.0},
            "recipe": {"epochs": 3, "learning_rate": 0.01},
            "dataset": {"name": "synthetic", "train_size": 5000, "test_size": 1000},
            "name": "trial",
        },
    },
    "paper": {
        "summary": "The paper's ResNet-32: 30 epochs of CIFAR-10",
        "value": {"network": "resnet32", "initializer": "nspl"},
    },
}


@router.post("/v1/jobs", response_model=SubmittedJob, status_code=202)
def submit_job(
    request: Annotated[JobRequest, Body(openapi_examples=_EXAMPLES)],
    caller: Member,
    database: DatabaseDep,
    wake: WakeDep,
    key: IdempotencyKey = None,
) -> Response:
    """Queue a run, or join the identical one that is queued, running or has a result."""

    def place(db: Connection) -> tuple[int, bool]:
        spec = request.spec()
        (columns,) = submissions.prepare(db, [spec])
        submissions.keep_analyses(db, caller.owner, [spec])
        return submissions.submit(db, caller.owner, columns, request, request.force)

    return lifecycle.accept(database, wake, caller, "training", place, key, request)


@router.get("/v1/jobs", response_model=Page[Job])
def list_jobs(
    chosen: FilterDep, paging: PagingDep, caller: Reader, database: DatabaseDep
) -> Response:
    """Jobs that match every filter, newest first unless sorted."""
    with database.read() as db:
        return reply(listing.many(db, chosen, paging, caller.owner))


@router.get("/v1/jobs/{id}", response_model=Job)
def get_job(id: IdPath, caller: Reader, database: DatabaseDep) -> Response:
    """A job's state, spec, latest scores, findings and provenance."""
    with database.read() as db:
        return reply(listing.one(db, "training", id, caller.owner))


lifecycle.add_routes(router, "training", Job, SubmittedJob)
