"""Unfinished jobs that no worker would ever claim as they stand."""

from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, and_, or_, select

from initlab_shared import versions
from initlab_shared.errors import Invalid
from initlab_shared.schemas.results import ACTIVE
from initlab_shared.schemas.workers import Profile
from initlab_shared.specs.plugins import PluginKind
from initlab_shared.store import workers
from initlab_shared.store.db.dialects import Lock, advisory_lock
from initlab_shared.store.db.tables import jobs
from initlab_shared.store.jobs import identity, transitions
from initlab_shared.store.jobs.identity import PLUGIN_KINDS, Columns


def migrate_stranded(db: Connection) -> None:
    """Settle `auto` now that workers are known, and move jobs to the versions that they run."""
    profiles = workers.live(db)
    stranded = [
        jobs.c.numerics < versions.NUMERICS,
        and_(
            jobs.c.precision == "auto", jobs.c.device.in_({profile.device for profile in profiles})
        ),
        jobs.c.device == "auto",
    ]
    for kind in PLUGIN_KINDS:
        names = [plugin.name for plugin in workers.plugins(profiles) if plugin.kind == kind]
        offered = [need for profile in profiles for need in profile.provides(kind)]
        stranded.append(and_(jobs.c[kind].in_(names), jobs.c[f"{kind}_plugin"].not_in(offered)))
    query = select(jobs).where(
        jobs.c.state.in_(ACTIVE), jobs.c.numerics <= versions.NUMERICS, or_(*stranded)
    )
    if not profiles or db.execute(query.limit(1)).first() is None:
        return
    advisory_lock(db, Lock.REQUESTS)
    for job in db.execute(query).all():
        # A plug-in that no longer takes the job's options leaves it waiting, with that reason.
        with suppress(Invalid):
            transitions.restart_as(db, job.id, _current(job, profiles))


def _current(job: Row[*tuple[Any, ...]], profiles: list[Profile]) -> Columns:
    if job.kind == "analysis":
        return identity.analysis_columns(job.spec)
    spec = job.spec | identity.resolve_auto(job.device, job.precision, profiles)
    needs: dict[PluginKind, str | None] = {}
    for kind in PLUGIN_KINDS:
        spec[kind], needs[kind] = identity.complete(kind, spec[kind], workers.plugins(profiles))
    return identity.training_columns(spec, needs)
