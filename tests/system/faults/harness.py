"""Seeded faults against real jobs: `python -m tests.system.faults.harness --help`."""

import argparse
import json
import random
import signal
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import redis

from initlab_shared.schemas.results import ACTIVE
from initlab_shared.store.db.tables import jobs
from initlab_shared.store.jobs import transitions
from tests.support.processes import until
from tests.support.servers import Postgres
from tests.system.faults.lab import Lab, gone

LEASE = 3
EVERYWHERE = [
    "kill_worker",
    "kill_trainer",
    "kill_api",
    "terminate_worker",
    "freeze_worker",
    "freeze_worker_in_a_transaction",
    "cancel",
]
WITH_SERVERS = ["flush_redis", "restart_redis", "freeze_redis", "crash_postgres"]


def spec(number):
    """Every fifth is a ResNet. The others are MLPs, under either optimizer."""
    resnet = number % 5 == 4
    return {
        "network": "resnet20" if resnet else {"name": "mlp", "depth": 2, "width": 32},
        "initializer": ("he_normal", "nspl", "orthogonal")[number % 3],
        "recipe": {
            "epochs": 4 if resnet else 10,
            "batch_size": 32,
            "optimizer": ("sgd", "adamw")[number % 2],
            "learning_rate": 0.001,
            "schedule": "cosine",
            "crop": True,
            "flip": True,
        },
        "dataset": {"name": "synthetic", "train_size": 64 if resnet else 1000, "test_size": 50},
        "seed": number,
        "precision": "fp32",
        "deterministic": True,
        "force": True,
    }


class Harness:
    """Each fault strikes while a job trains, and the next does not wait for the recovery."""

    def __init__(self, lab, postgres, seed):
        self.lab, self.postgres, self.random = lab, postgres, random.Random(seed)
        self.references, self.expected = [], {}
        self.faults, self.seconds = Counter(), defaultdict(list)
        self.dead_workers, self.orphans = set(), []

    def run(self, job_count, fault_count, spec_count):
        self.lab.start_api().start_worker()
        self.references = [self._reference(number) for number in range(spec_count)]
        self.lab.start_worker()
        kinds, plan = EVERYWHERE + (WITH_SERVERS if self.postgres else []), []
        while self.faults.total() < fault_count:
            plan = plan or self.random.sample(kinds, len(kinds))
            if len(self.expected) * fault_count <= self.faults.total() * job_count:
                self._submit()
            if getattr(self, plan[-1])(*until(self._victim, 300)) is not False:
                self.faults[plan.pop()] += 1
        while len(self.expected) < job_count:
            self._submit()
        until(lambda: self._restart_refused() or not self.lab.rows(jobs.c.state.in_(ACTIVE)), 600)
        return self._check()

    def kill_worker(self, job, worker):
        self._replace(job, worker, signal.SIGKILL)

    def terminate_worker(self, job, worker):
        with self._timed("sigterm_to_exit"):
            assert self._replace(job, worker, signal.SIGTERM) == 0

    def kill_trainer(self, job, worker):
        trainers = worker.children()
        with suppress(psutil.NoSuchProcess, IndexError):
            trainers[0].kill()
            return until(lambda: gone(trainers[0]))
        return False

    def kill_api(self, job, worker):
        self.lab.api.stop(signal.SIGKILL)
        self.lab.restart_api()

    def freeze_worker(self, job, worker):
        worker.send(signal.SIGSTOP)
        self._wake_later(worker)

    def freeze_worker_in_a_transaction(self, job, worker):
        return self.lab.freeze_in_a_transaction(worker, job.id) and self._wake_later(worker)

    def cancel(self, job, worker):
        run = self.lab.crawling(priority=1)
        worker = self.lab.holder(run.row)
        if worker is None:  # It is between two attempts.
            return run.cancel() or False
        ending = f"job={run.id} is no longer claimed by this worker"
        before = worker.output().count(ending)
        with self._timed("cancel_to_free_slot"):
            run.cancel()
            return until(lambda: worker.output().count(ending) > before)

    def flush_redis(self, job, worker):
        with redis.Redis.from_url(self.lab.redis.url) as broker:
            broker.flushall()

    def restart_redis(self, job, worker):
        self.lab.redis.child.stop(signal.SIGKILL)
        with self._timed("submission_without_redis"):
            self._submit()
        self.lab.redis.start()

    def freeze_redis(self, job, worker):
        self.lab.redis.child.send(signal.SIGSTOP)
        with self._timed("submission_without_redis"):
            self._submit()
        self._pause()  # Twice, to outlast the workers' socket timeout often.
        self._wake_later(self.lab.redis.child)

    def crash_postgres(self, job, worker):
        self.postgres.crash()
        assert self.lab.http.get("/v1/jobs").status_code == 503
        self._pause()
        self.postgres.start()

    def _reference(self, number):
        """Each is submitted as the last one ends, which is when a worker is slowest to claim."""
        asked = time.time()
        job = self.lab.wait(self.lab.submit(**spec(number)))
        assert job["state"] == "succeeded", job
        if number:
            claimed = self.lab.rows(jobs.c.id == job["id"])[0].started_at
            self.seconds["submission_to_claim"].append(claimed.timestamp() - asked)
        return self.lab.results(job["id"])

    def _submit(self):
        number = len(self.expected) % len(self.references)
        self.expected[self.lab.submit(**spec(number))["id"]] = self.references[number]

    def _victim(self):
        """A job past its first checkpoint, and its worker. One on its last try is spared."""
        self._restart_refused()
        active = self.lab.rows(jobs.c.state.in_(ACTIVE))
        active = [job for job in active if job.worker_id not in self.dead_workers]
        if not active:
            self._submit()
        for job in active:
            spared = job.crashes + 1 >= transitions.MAX_CRASHES
            if job.checkpoint and not spared and (worker := self.lab.holder(job)):
                return job, worker
        return None

    def _restart_refused(self):
        """As a service manager does: a worker exits if the database is down while it starts."""
        for child in self.lab.children:
            if not child.alive:
                assert child.output().endswith("Check INITLAB_DATABASE_URL.\n"), child.output()
                child.start()

    def _replace(self, job, worker, number):
        self.dead_workers.add(job.worker_id)
        self.orphans += worker.children()
        status = worker.stop(number)
        worker.start()
        return status

    def _pause(self):
        time.sleep(self.random.uniform(0, 2 * LEASE))

    def _wake_later(self, child):
        self._pause()
        child.send(signal.SIGCONT)

    @contextmanager
    def _timed(self, name):
        started = time.monotonic()
        yield
        self.seconds[name].append(time.monotonic() - started)

    def _check(self):
        lab = self.lab
        rows = lab.rows(jobs.c.id.in_(self.expected))
        assert len(rows) == len(self.expected)
        for job in rows:
            assert (job.state, job.error) == ("succeeded", None), job
            assert lab.results(job.id) == self.expected[job.id], f"job {job.id} differs"
        weights = {job.weights for job in lab.rows(jobs.c.weights.is_not(None))}
        until(lambda: {file.name for file in lab.files("weights")} == weights)
        until(lambda: not lab.files("checkpoints") and all(map(gone, self.orphans)))
        return {
            "jobs": len(rows),
            "interrupted_jobs": sum(job.attempt > 1 for job in rows),
            "attempts": sum(job.attempt for job in rows),
            "epochs": sum(job.epoch + 1 for job in rows),
            "faults": dict(self.faults),
            "seconds": {
                name: {"n": len(took), "median": statistics.median(took), "most": max(took)}
                for name, took in self.seconds.items()
            },
        }


def run(folder, database, seed, job_count, fault_count, spec_count):
    """Raises unless every job ends with the epochs of an uninterrupted run. Returns the counts."""
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(Postgres())) if database == "postgres" else None
        lab = stack.enter_context(Lab(folder, postgres, lease_seconds=LEASE))
        return Harness(lab, postgres, seed).run(job_count, fault_count, spec_count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=run.__doc__)
    parser.add_argument("--database", choices=["postgres", "sqlite"], default="postgres")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", dest="job_count", type=int, default=200)
    parser.add_argument("--faults", dest="fault_count", type=int, default=200)
    parser.add_argument("--specs", dest="spec_count", type=int, default=20)
    options = vars(parser.parse_args())
    folder = Path(tempfile.mkdtemp(prefix="initlab-faults-"))
    print(f"The logs are in {folder}", flush=True)
    print(json.dumps(run(folder, **options), indent=2))
