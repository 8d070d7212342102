"""Submitting, finding and changing experiments."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response
from sqlalchemy import Connection

from initlab_api.dependencies import DatabaseDep, IdempotencyKey, IdPath, Member, WakeDep
from initlab_api.replies import reply
from initlab_shared.schemas.base import Page
from initlab_shared.schemas.experiments import (
    Experiment,
    ExperimentSummary,
    Plan,
    SubmittedExperiment,
)
from initlab_shared.specs.experiments import ExperimentEdit, ExperimentRequest, Extension
from initlab_shared.store import idempotency
from initlab_shared.store.db.database import Database
from initlab_shared.store.experiments import lifecycle, queries
from initlab_shared.store.tokens import Caller

router = APIRouter(tags=["experiments"])

DryRun = Annotated[bool, Query(description="Create nothing, and say what it would take.")]

_PLAN: dict[int | str, Any] = {200: {"model": Plan, "description": "With `dry_run`: the plan."}}
_TRIAL = {
    "networks": [{"name": "mlp", "width": 32}],
    "dataset": {"name": "synthetic", "train_size": 1000, "test_size": 500},
}
_GRIDS: dict[str, Any] = {
    "trial": {
        "summary": "NSPL against He normal: a few seconds on generated data",
        "value": {
            "name": "trial",
            **_TRIAL,
            "initializers": ["he_normal", "nspl"],
            "recipe": {"epochs": 2},
            "seeds": 6,
        },
    },
    "rates": {
        "summary": "A labelled arm, and two learning rates with a validation split to choose by",
        "value": {
            "name": "rates",
            **_TRIAL,
            "initializers": ["he_normal", {"name": "nspl", "alpha": 1.0, "label": "light tail"}],
            "recipe": {"epochs": 2, "learning_rate": [0.003, 0.03], "validation_size": 200},
            "seeds": [1, 2, 3],
        },
    },
}
_EXTENSIONS: dict[str, Any] = {
    "seeds": {"summary": "Two more seeds", "value": {"seeds": 2}},
    "arm": {"summary": "Another arm", "value": {"initializers": ["orthogonal"]}},
}


@router.post(
    "/v1/experiments", response_model=SubmittedExperiment, status_code=202, responses=_PLAN
)
def submit_experiment(
    request: Annotated[ExperimentRequest, Body(openapi_examples=_GRIDS)],
    caller: Member,
    database: DatabaseDep,
    wake: WakeDep,
    dry_run: DryRun = False,
    key: IdempotencyKey = None,
) -> Response:
    """Queue a job for each network, recipe, initializer and seed, reusing those that exist."""
    if dry_run:
        with database.write() as db:
            return reply(lifecycle.plan(db, caller.owner, request))
    asked = ["experiment", request.model_dump()]
    return _accept(
        database, wake, caller, key, asked, lambda db: lifecycle.create(db, caller.owner, request)
    )


@router.get("/v1/experiments", response_model=Page[ExperimentSummary])
def list_experiments(
    query: Annotated[queries.ExperimentQuery, Query()], database: DatabaseDep
) -> Response:
    """Experiments that match every filter, newest first."""
    with database.read() as db:
        return reply(queries.page(db, query))


@router.get("/v1/experiments/{id}", response_model=Experiment)
def get_experiment(id: IdPath, database: DatabaseDep) -> Response:
    """An experiment's grid, progress and jobs."""
    with database.read() as db:
        return reply(queries.describe(db, id))


@router.patch("/v1/experiments/{id}", response_model=Experiment)
def edit_experiment(
    id: IdPath,
    changes: Annotated[ExperimentEdit, Body(examples=[{"name": "pilot", "priority": 5}])],
    caller: Member,
    database: DatabaseDep,
) -> Response:
    """Change its name, tags, notes, priority or baseline."""
    with database.write() as db:
        lifecycle.edit(db, caller, id, changes)
        return reply(queries.describe(db, id))


@router.post(
    "/v1/experiments/{id}/extend",
    response_model=SubmittedExperiment,
    status_code=202,
    responses=_PLAN,
)
def extend_experiment(
    id: IdPath,
    more: Annotated[Extension, Body(openapi_examples=_EXTENSIONS)],
    caller: Member,
    database: DatabaseDep,
    wake: WakeDep,
    dry_run: DryRun = False,
    key: IdempotencyKey = None,
) -> Response:
    """Add seeds or arms. Seeds added once a result exists count as another look, which raises p."""
    if dry_run:
        with database.write() as db:
            return reply(lifecycle.plan_extension(db, caller, id, more))
    asked = ["extend", id, more.model_dump()]
    return _accept(
        database, wake, caller, key, asked, lambda db: lifecycle.extend(db, caller, id, more)
    )


@router.post("/v1/experiments/{id}/cancel", response_model=Experiment)
def cancel_experiment(id: IdPath, caller: Member, database: DatabaseDep) -> Response:
    """Withdraw from the jobs that have not ended. Each stops unless someone else wants it."""
    with database.write() as db:
        lifecycle.cancel(db, caller, id)
        return reply(queries.describe(db, id))


@router.post("/v1/experiments/{id}/retry", response_model=SubmittedExperiment, status_code=202)
def retry_experiment(
    id: IdPath, caller: Member, database: DatabaseDep, wake: WakeDep, key: IdempotencyKey = None
) -> Response:
    """Ask again for the jobs that failed or were cancelled. Diverged ones are results, and stay."""
    return _accept(
        database, wake, caller, key, ["retry", id], lambda db: lifecycle.retry(db, caller, id)
    )


@router.delete("/v1/experiments/{id}", status_code=204)
def delete_experiment(id: IdPath, caller: Member, database: DatabaseDep) -> None:
    """Delete it. Its jobs and their results go too, unless someone else asked for them."""
    with database.write() as db:
        lifecycle.remove(db, caller, id)


def _accept(
    database: Database,
    wake: Callable[..., None],
    caller: Caller,
    key: str | None,
    asked: object,
    act: Callable[[Connection], lifecycle.Outcome],
) -> Response:
    with database.write() as db:
        experiment_id, placed = idempotency.once(db, caller.owner, key, asked, lambda: [*act(db)])
        view = SubmittedExperiment(
            **dict(queries.describe(db, experiment_id)),
            new_job_ids=[job_id for job_id, reused in placed if not reused],
            reused_job_ids=[job_id for job_id, reused in placed if reused],
        )
        device = queries.settled(db, experiment_id)["device"]
    if view.progress.queued:
        wake(device)
    return reply(view, 202, {"Location": f"/v1/experiments/{experiment_id}"})
