"""From specs to jobs: check them against what exists, reuse what can be, and queue the rest."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select

from initlab_shared import limits
from initlab_shared.errors import Invalid, TooMany
from initlab_shared.schemas.results import ACTIVE, WITH_RESULT
from initlab_shared.specs.analyses import AnalysisSpec
from initlab_shared.specs.jobs import JobSpec, Personal
from initlab_shared.specs.plugins import PluginKind
from initlab_shared.store import workers
from initlab_shared.store.db.dialects import Lock, advisory_lock, among, upsert
from initlab_shared.store.db.tables import jobs, requests
from initlab_shared.store.jobs import analyses, identity
from initlab_shared.store.jobs.identity import PLUGIN_KINDS, Columns


def prepare(db: Connection, specs: Sequence[JobSpec]) -> list[Columns]:
    """Resolve the specs of one submission, which all get the same device and precision."""
    profiles = workers.known(db)
    plugins = workers.plugins(profiles)
    checked: dict[str, tuple[dict[str, Any], str | None]] = {}
    completed = []
    for spec in (spec.model_dump() for spec in specs):
        needs: dict[PluginKind, str | None] = {}
        for kind in PLUGIN_KINDS:
            if (key := f"{kind} {spec[kind]!r}") not in checked:
                checked[key] = identity.complete(kind, spec[kind], plugins)
            spec[kind], needs[kind] = checked[key]
        completed.append((spec, needs))
    for kind, need in {pair for _, needs in completed for pair in needs.items() if pair[1]}:
        profiles = [worker for worker in profiles if need in worker.provides(kind)] or profiles
    settled = identity.resolve_auto(specs[0].device, specs[0].precision, profiles)
    return [identity.training_columns(spec | settled, needs) for spec, needs in completed]


def prepare_analysis(db: Connection, spec: AnalysisSpec) -> Columns:
    advisory_lock(db, Lock.REQUESTS)  # So that its weights are not deleted meanwhile.
    analyses.stored_weights(db, spec)
    return identity.analysis_columns(spec.model_dump())


def keep_analyses(db: Connection, owner: str, specs: Sequence[JobSpec]) -> None:
    """Check the analyses that initializers draw from, and make `owner` want them too."""
    advisory_lock(db, Lock.REQUESTS)
    for analysis_id in {spec.initializer.analysis_id() for spec in specs} - {None}:
        found = select(jobs.c.state).where(jobs.c.id == analysis_id, jobs.c.kind == "analysis")
        if (state := db.scalar(found)) != "succeeded":
            why = f"is {state}, and has no result" if state else "does not exist"
            raise Invalid(f"Analysis {analysis_id} {why}.", field="initializer.analysis")
        row = {"job_id": analysis_id, "owner": owner, **Personal().model_dump()}
        db.execute(upsert(db, requests).on_conflict_do_nothing(), row)


def reusable(db: Connection, wanted: Sequence[Columns]) -> dict[str, int]:
    """By identity, the job to reuse: the first with a result, or else the first under way."""
    query = (
        select(jobs.c.identity, jobs.c.id)
        .where(among(jobs.c.identity, {columns["identity"] for columns in wanted}))
        .where(jobs.c.state.in_(ACTIVE + WITH_RESULT))
        .order_by(jobs.c.state.in_(WITH_RESULT), jobs.c.id.desc())
    )
    return {row.identity: row.id for row in db.execute(query)}


def place(
    db: Connection, owner: str, wanted: Sequence[Columns], force: bool
) -> list[tuple[int, bool]]:
    """Each job's id, and whether it was reused. The caller must add a request for each."""
    advisory_lock(db, Lock.REQUESTS)
    old = {} if force else reusable(db, wanted)
    missing = {columns["identity"]: columns for columns in wanted if columns["identity"] not in old}
    new = {}
    if missing:
        _check_room(db, owner, len(missing))
        # With RETURNING this would be one huge statement, which takes three times as long.
        db.execute(insert(jobs), list(missing.values()))
        created = select(jobs.c.identity, func.max(jobs.c.id).label("id")).group_by(jobs.c.identity)
        new = {r.identity: r.id for r in db.execute(created.where(among(jobs.c.identity, missing)))}
    ids = old | new
    return [(ids[columns["identity"]], columns["identity"] in old) for columns in wanted]


def submit(
    db: Connection, owner: str, columns: Columns, personal: Personal, force: bool
) -> tuple[int, bool]:
    """Ask for one job or analysis. Asking again renews the request, and changes what is given."""
    ((job_id, reused),) = place(db, owner, [columns], force)
    fields = set(Personal.model_fields)
    row = upsert(db, requests).values(
        job_id=job_id, owner=owner, **personal.model_dump(include=fields)
    )
    db.execute(
        row.on_conflict_do_update(
            index_elements=["owner", "job_id"],
            index_where=requests.c.experiment_id.is_(None),
            set_={"cancelled": False, **personal.model_dump(include=fields, exclude_unset=True)},
        )
    )
    return job_id, reused


def _check_room(db: Connection, owner: str, more: int) -> None:
    wants = exists().where(
        requests.c.job_id == jobs.c.id, requests.c.owner == owner, ~requests.c.cancelled
    )
    queued = db.scalar(select(func.count()).where(jobs.c.state == "queued", wants)) or 0
    if queued + more > limits.QUEUED_JOBS_PER_OWNER:
        raise TooMany(
            f"You have {queued} jobs queued, and {more} more would pass the limit of "
            f"{limits.QUEUED_JOBS_PER_OWNER}. Wait for some to end, or cancel them."
        )
