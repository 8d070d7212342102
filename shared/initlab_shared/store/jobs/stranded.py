"""Unfinished jobs that no live worker can claim: `auto` is unresolved, or a version is old."""

from contextlib import suppress

from sqlalchemy import Connection, and_, or_, select

from initlab_shared import versions
from initlab_shared.errors import Invalid
from initlab_shared.schemas.results import ACTIVE
from initlab_shared.specs.analyses import AnalysisSpec
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.plugins import PLUGIN_KINDS
from initlab_shared.specs.stored import read_spec
from initlab_shared.store import workers
from initlab_shared.store.db.dialects import Lock, advisory_lock
from initlab_shared.store.db.tables import jobs
from initlab_shared.store.jobs import transitions
from initlab_shared.store.jobs.identity import SPECS, JobRow, analysis_row
from initlab_shared.store.jobs.resolving import resolve


def migrate_stranded(db: Connection) -> None:
    """Resolve `auto` now that workers are known, and move jobs to the workers' versions.

    A job with a code digest keeps that code. Only those of 0.1.0 follow their plug-in's version.
    """
    profiles = [profile for profile in workers.live(db) if profile.only is None]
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
        # If a plug-in's new version refuses the options, the job stays queued for the old one.
        with suppress(Invalid):
            spec = read_spec(SPECS[job.kind], job.spec)
            row: JobRow[JobSpec | AnalysisSpec] = (
                resolve(db, [spec], profiles)[0]
                if isinstance(spec, JobSpec)
                else analysis_row(spec, versions.NUMERICS)
            )
            transitions.restart_as(db, job.id, row.columns)
