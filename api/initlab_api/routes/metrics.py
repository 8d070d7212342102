"""Prometheus metrics. Those of the queue are read from the database, so all APIs agree."""

import time
from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from initlab_api.dependencies import DatabaseDep
from initlab_shared.schemas.results import State
from initlab_shared.store import workers
from initlab_shared.store.jobs import queue

router = APIRouter(tags=["operation"])

_REQUESTS = CollectorRegistry()
_SECONDS = Histogram(
    "initlab_request_seconds",
    "Time until a reply starts.",
    ["method", "route", "status"],
    registry=_REQUESTS,
)


class RequestTimer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed(message: Message) -> None:
            # Known routes and methods only, so that no request can add a label.
            route = scope.get("route")
            if message["type"] == "http.response.start" and scope["method"] in getattr(
                route, "methods", ()
            ):
                labels = scope["method"], scope["route"].path, message["status"]
                _SECONDS.labels(*labels).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, timed)


class _Queue(Collector):
    def __init__(self, db: Connection) -> None:
        self._db = db

    def collect(self) -> Iterator[Metric]:
        counts, live = queue.count_by_state(self._db), workers.live(self._db)
        by_state = GaugeMetricFamily("initlab_jobs", "Jobs and analyses stored.", labels=["state"])
        for state in get_args(State):
            by_state.add_metric([state], counts.get(state, 0))
        yield by_state
        yield GaugeMetricFamily("initlab_queue_depth", "Jobs waiting.", counts.get("queued", 0))
        yield GaugeMetricFamily(
            "initlab_oldest_wait_seconds",
            "Age of the oldest queued job.",
            queue.oldest_wait(self._db),
        )
        by_device = GaugeMetricFamily("initlab_workers", "Live workers.", labels=["device"])
        for device in ("cpu", "gpu"):
            by_device.add_metric([device], sum(worker.device == device for worker in live))
        yield by_device
        paused = sum(worker.paused is not None for worker in live)
        yield GaugeMetricFamily("initlab_workers_paused", "Workers that take no jobs.", paused)


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(database: DatabaseDep) -> PlainTextResponse:
    """Queue depth, oldest wait, live workers, outcomes and request times, for Prometheus."""
    with database.read() as db:
        text = generate_latest(_Queue(db)) + generate_latest(_REQUESTS)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
