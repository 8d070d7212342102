"""A job's live events. One poller serves all open streams, so more streams add no queries."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool

from initlab_api.dependencies import IdPath, ServiceDep
from initlab_api.replies import to_json
from initlab_api.service import Service
from initlab_shared import limits
from initlab_shared.errors import TooMany
from initlab_shared.schemas.results import ACTIVE
from initlab_shared.store.db.database import OUTAGES
from initlab_shared.store.search import listing, measurements
from initlab_shared.store.search.listing import View

log = logging.getLogger(__name__)
router = APIRouter(tags=["jobs"])

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Snapshot:
    status: View
    epochs: list[View]


class Watcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._streams: Counter[int] = Counter()
        self._latest: dict[int, Snapshot | None] = {}
        self._changed: dict[int, asyncio.Event] = {}
        self._joined = asyncio.Event()

    @contextmanager
    def watching(self, job_id: int) -> Iterator[None]:
        if self._streams.total() >= limits.OPEN_STREAMS:
            raise TooMany(f"The limit of {limits.OPEN_STREAMS} open event streams is reached.")
        self._streams[job_id] += 1
        if job_id not in self._changed:
            self._changed[job_id] = asyncio.Event()
            self._joined.set()
        try:
            yield
        finally:
            self._streams[job_id] -= 1
            if not self._streams[job_id]:
                del self._streams[job_id], self._changed[job_id]
                self._latest.pop(job_id, None)

    async def snapshots(self, job_id: int) -> AsyncIterator[Snapshot]:
        """The job after each change, until it is deleted or the server stops."""
        while not self._service.stopping.is_set():
            changed = self._changed[job_id]
            if job_id in self._latest:
                if (snapshot := self._latest[job_id]) is None:
                    return
                yield snapshot
            await changed.wait()

    async def poll(self) -> None:
        failing = False
        while not self._service.stopping.is_set():
            self._joined.clear()
            if self._streams:
                known = {job_id: self._latest.get(job_id) for job_id in self._streams}
                try:
                    self._publish(await run_in_threadpool(self._read, known))
                    failing = False
                except Exception as error:  # Every open stream depends on this loop.
                    if not failing and not isinstance(error, OUTAGES):
                        log.exception("The event poller failed, and will keep trying")
                    failing = True
            with suppress(TimeoutError):
                await asyncio.wait_for(self._joined.wait(), _POLL_SECONDS)
        for changed in self._changed.values():
            changed.set()

    def _publish(self, fresh: dict[int, Snapshot | None]) -> None:
        for job_id, snapshot in fresh.items():
            if job_id in self._changed and self._latest.get(job_id, False) != snapshot:
                self._latest[job_id] = snapshot
                self._changed[job_id].set()
                self._changed[job_id] = asyncio.Event()

    def _read(self, known: dict[int, Snapshot | None]) -> dict[int, Snapshot | None]:
        def stage(status: View) -> tuple[Any, ...]:
            return status["state"], status["attempt"], status["epoch"]

        with self._service.database.read() as db:
            statuses = {status["id"]: status for status in listing.statuses(db, list(known))}
            epochs = {
                job_id: old.epochs
                for job_id, status in statuses.items()
                if (old := known[job_id]) and stage(old.status) == stage(status)
            }
            if stale := [job_id for job_id in statuses if job_id not in epochs]:
                epochs |= measurements.epochs(db, stale)
        found = {job_id: Snapshot(status, epochs[job_id]) for job_id, status in statuses.items()}
        return {job_id: found.get(job_id) for job_id in known}


def _existing(id: IdPath, service: ServiceDep) -> int:
    """A dependency, because an error inside the stream would come after its 200."""
    with service.database.read() as db:
        return int(listing.find(db, "training", id).id)


async def _watched(
    job_id: Annotated[int, Depends(_existing)], request: Request
) -> AsyncIterator[AsyncIterator[Snapshot]]:
    watcher: Watcher = request.app.state.watcher
    with watcher.watching(job_id):
        yield watcher.snapshots(job_id)


@router.get("/v1/jobs/{id}/events", response_class=EventSourceResponse)
async def get_events(
    snapshots: Annotated[AsyncIterator[Snapshot], Depends(_watched)],
    last_event_id: Annotated[
        int | None, Header(ge=0, le=100_000, description="The last epoch that you have seen.")
    ] = None,
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events until the job ends.

    `epoch` has an item of `/epochs`, stored ones first. An epoch that a resumed run replaces is
    sent again. `status` has the job's `state`, `progress`, `epoch`, `attempt`, `waiting` and
    `error`, whenever they change. `end` is the last status.
    """
    seen: list[View] | None = None
    async for snapshot in snapshots:
        if seen is None:
            seen = [] if last_event_id is None else snapshot.epochs[: last_event_id + 1]
        if seen is not snapshot.epochs:
            for number, epoch in enumerate(snapshot.epochs):
                if seen[number : number + 1] != [epoch]:
                    yield ServerSentEvent(
                        event="epoch", id=str(number), raw_data=to_json(epoch).decode()
                    )
        seen = snapshot.epochs
        ended = snapshot.status["state"] not in ACTIVE
        yield ServerSentEvent(
            event="end" if ended else "status", raw_data=to_json(snapshot.status).decode()
        )
        if ended:
            return
