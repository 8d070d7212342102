"""The workload on an MLflow server with one worker, by the fastest routes that it has."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import psycopg
from scipy import stats

from benchmarks.service import workload as w
from tests.support.processes import Child, answers, free_port

_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
_COLUMNS = "run_uuid, key, value, timestamp, step, is_nan"


def measure(program: Path, database_url: str, folder: Path) -> dict[str, float]:
    port = free_port()
    store = database_url.replace("postgresql:", "postgresql+psycopg:")
    command = [program, "server", "--backend-store-uri", store, "--port", port, "--workers", 1]
    server = Child(command, folder / "mlflow.log", cwd=folder, env=os.environ | _QUIET)
    try:
        server.wait_until(lambda: answers(port))
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as http:
            return _Mlflow(http, database_url).measure()
    finally:
        server.kill()


def _metrics(run: int, epoch: int) -> Iterator[tuple[str, float]]:
    scores, layers = w.figures(run, epoch)
    yield from zip(w.SCORES, scores, strict=True)
    for layer, values in enumerate(layers.tolist()):
        yield from ((f"layer{layer}/{n}", v) for n, v in zip(w.STATISTICS, values, strict=True))


class _Mlflow:
    def __init__(self, http: httpx2.Client, database_url: str) -> None:
        self._http = http
        self._database_url = database_url
        self._ids = [self._create(*run) for run in w.RUNS]
        self._epochs = count(w.EPOCHS)

    def measure(self) -> dict[str, float]:
        return {
            w.BYTES: self._load(),
            w.LIST: w.milliseconds(self._search, 5),
            w.CURVES: w.milliseconds(lambda: self._histories(self._ids[:30]), 30),
            w.ONE_RUN: w.milliseconds(self._one_run, 3),
            w.VERDICT: w.milliseconds(self._verdict, 5),
            w.STORE: w.milliseconds(self._store, 30),
        }

    def _post(self, path: str, **body: object) -> Any:
        return self._http.post(f"/api/2.0/mlflow/runs/{path}", json=body).raise_for_status().json()

    def _get(self, path: str, **query: Any) -> Any:
        reply = self._http.get(f"/ajax-api/2.0/mlflow/metrics/{path}", params=query)
        return reply.raise_for_status().json()["metrics"]

    def _create(self, rate: float, arm: str, seed: int) -> str:
        run_id: str = self._post("create", experiment_id="0", start_time=1)["run"]["info"]["run_id"]
        given = {"rate": rate, "arm": arm, "seed": seed}
        params = [{"key": key, "value": str(value)} for key, value in given.items()]
        self._post("log-batch", run_id=run_id, params=params)
        return run_id

    def _load(self) -> float:
        """Copy in the rows that logging would write, which would take minutes through HTTP."""
        with psycopg.connect(self._database_url, autocommit=True) as db:
            with db.cursor().copy(f"COPY metrics ({_COLUMNS}) FROM STDIN") as copy:
                for run, run_id in enumerate(self._ids):
                    for epoch in range(w.EPOCHS):
                        for key, value in _metrics(run, epoch):
                            copy.write_row((run_id, key, value, 1, epoch, False))
            last = f"SELECT {_COLUMNS} FROM metrics WHERE step = {w.EPOCHS - 1}"
            db.execute(f"INSERT INTO latest_metrics ({_COLUMNS}) {last}")
            db.execute("VACUUM ANALYZE")
            size = "pg_total_relation_size('metrics') + pg_total_relation_size('latest_metrics')"
            ((each,),) = db.execute(f"SELECT ({size})::float / count(*) FROM metrics")
            return float(each)

    def _search(self) -> Any:
        order = ["metrics.test_accuracy DESC"]
        chosen = {"experiment_ids": ["0"], "filter": f"params.rate = '{w.RATES[0]}'"}
        runs = self._post("search", **chosen, order_by=order, max_results=100)["runs"]
        assert len(runs) == 100
        return runs

    def _histories(self, run_ids: list[str]) -> Any:
        points = self._get("get-history-bulk", run_id=run_ids, metric_key="test_accuracy")
        assert len(points) == len(run_ids) * w.EPOCHS
        return points

    def _one_run(self) -> None:
        for key, _ in list(_metrics(0, 0))[len(w.SCORES) :]:
            self._get("get-history", run_id=self._ids[0], metric_key=key, max_results=1000)

    def _verdict(self) -> object:
        places = {}
        for run in self._search():
            params = {param["key"]: param["value"] for param in run["data"]["params"]}
            places[run["info"]["run_id"]] = w.ARMS.index(params["arm"]), int(params["seed"])
        curves = np.empty((len(w.ARMS), w.SEEDS, w.EPOCHS))
        for point in self._histories(list(places)):
            curves[*places[point["run_id"]], point["step"]] = point["value"]
        bands = stats.t.interval(0.95, w.SEEDS - 1, curves.mean(1), stats.sem(curves, 1))
        return bands, stats.ttest_rel(curves[1:, :, -1], curves[:1, :, -1], axis=1)

    def _store(self) -> None:
        epoch = next(self._epochs)
        metrics = [
            {"key": k, "value": v, "timestamp": 1, "step": epoch} for k, v in _metrics(0, epoch)
        ]
        self._post("log-batch", run_id=self._ids[0], metrics=metrics)
