"""Analyses of trained weights."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Response
from sqlalchemy import Connection

from initlab_api.dependencies import (
    AnalysisFilterDep,
    DatabaseDep,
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
from initlab_shared.schemas.jobs import Analysis, AnalysisSummary, SubmittedAnalysis
from initlab_shared.specs.analyses import AnalysisRequest
from initlab_shared.store.jobs import analyses, submissions
from initlab_shared.store.search import listing

router = APIRouter(tags=["analyses"])

_EXAMPLES: dict[str, Any] = {
    "hub": {
        "summary": "torchvision's ResNet-18, from Hugging Face",
        "value": {"source": {"hub": "timm/resnet18.tv_in1k"}},
    },
    "torchvision": {
        "summary": "The paper's AlexNet",
        "value": {"source": {"torchvision": "alexnet"}},
    },
}


@router.post("/v1/analyses", response_model=SubmittedAnalysis, status_code=202)
def submit_analysis(
    request: Annotated[AnalysisRequest, Body(openapi_examples=_EXAMPLES)],
    caller: Member,
    database: DatabaseDep,
    wake: WakeDep,
    key: IdempotencyKey = None,
) -> Response:
    """Describe trained weights, layer by layer, and test them for a power law."""

    def place(db: Connection) -> tuple[int, bool]:
        columns = submissions.prepare_analysis(db, request.spec())
        return submissions.submit(db, caller.owner, columns, request, request.force)

    return lifecycle.accept(database, wake, caller, "analysis", place, key, request)


@router.get("/v1/analyses", response_model=Page[AnalysisSummary])
def list_analyses(
    chosen: AnalysisFilterDep, paging: PagingDep, caller: Reader, database: DatabaseDep
) -> Response:
    """Analyses that match every filter, without their results."""
    with database.read() as db:
        return reply(listing.many(db, chosen, paging, caller.owner))


@router.get("/v1/analyses/{id}", response_model=Analysis)
def get_analysis(id: IdPath, caller: Reader, database: DatabaseDep) -> Response:
    """An analysis, with its layers once it has succeeded."""
    with database.read() as db:
        view = listing.one(db, "analysis", id, caller.owner)
        return reply(view | (analyses.result(db, id) or {"layers": [], "sha256": None}))


lifecycle.add_routes(router, "analysis", AnalysisSummary, SubmittedAnalysis)
