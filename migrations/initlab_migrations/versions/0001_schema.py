"""The first schema. It spells everything out, so later changes to the tables leave it alone."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON().with_variant(JSONB(), "postgresql")
MOMENT = sa.DateTime(timezone=True)
SCORES = "train_loss train_accuracy test_loss test_accuracy validation_loss validation_accuracy"
STATISTICS = (
    "mean std min max norm skew excess_kurtosis near_zero gradient_norm activation_mean "
    "activation_std signal_std dead_share saturated_share distance stable_rank distinct_units "
    "loglog_r2 loglog_slope"
)


def upgrade() -> None:
    _create_jobs()
    _create_results()
    _create_requests()
    _create_service()
    if op.get_bind().dialect.name == "postgresql":
        _create_views()


def _create_jobs() -> None:
    states = ("queued", "running", "succeeded", "diverged", "failed", "cancelled")
    _numbered(
        "jobs",
        *_required(sa.Text(), "kind identity arm state"),
        *_required(JSON, "spec findings"),
        *_required(sa.Integer(), "numerics attempt crashes lapses"),
        *_required(sa.Double(), "progress"),
        *_optional(sa.Text(), "network initializer dataset device precision"),
        *_optional(sa.Text(), "network_plugin initializer_plugin worker_id charged_to"),
        *_optional(sa.Text(), "error checkpoint weights"),
        *_optional(sa.BigInteger(), "seed weights_bytes"),
        *_optional(MOMENT, "lease_expires_at started_at finished_at"),
        *_optional(sa.Integer(), "epoch"),
        *_optional(sa.Double(), SCORES),
        *_optional(JSON, "provenance"),
        sa.CheckConstraint(f"state IN {states}", name="state"),
        sa.CheckConstraint("(state = 'running') = (lease_expires_at IS NOT NULL)", name="lease"),
    )
    for columns in (["identity"], ["state"], ["network", "initializer"]):
        op.create_index(None, "jobs", columns)


def _create_results() -> None:
    def array(item: Any, dimensions: int) -> Any:
        return sa.ARRAY(item, dimensions=dimensions).with_variant(sa.JSON(), "sqlite")

    _of_job(
        "epochs",
        sa.Column("epoch", sa.Integer, primary_key=True),
        *_optional(sa.Double(), f"{SCORES} learning_rate"),
        *_required(sa.Double(), "seconds"),
    )
    _of_job(
        "layers",
        sa.Column("position", sa.Integer, primary_key=True),
        *_required(sa.Text(), "layer kind rule"),
        *_required(sa.BigInteger(), "count"),
        *_optional(sa.BigInteger(), "fan_in fan_out"),
        *_optional(sa.Double(), "expected_std"),
    )
    _of_job(
        "layer_statistics",
        sa.Column("epoch", sa.Integer, primary_key=True),
        *_optional(array(sa.Double(), 1), STATISTICS),
        *_optional(array(sa.Integer(), 2), "histogram"),
    )
    _of_job("analysis_results", *_required(JSON, "result"))


def _create_requests() -> None:
    def personal() -> list[sa.Column[Any]]:
        return [
            *_required(sa.Text(), "owner name notes"),
            *_required(JSON, "tags"),
            *_required(sa.Integer(), "priority"),
        ]

    _numbered(
        "experiments",
        *personal(),
        *_required(JSON, "grid"),
        *_required(sa.Text(), "baseline"),
        *_required(sa.Integer(), "looks"),
    )
    _numbered(
        "requests",
        sa.Column("job_id", KEY, sa.ForeignKey("jobs.id"), nullable=False, index=True),
        *personal(),
        *_required(sa.Boolean(), "cancelled"),
        sa.Column("experiment_id", KEY, sa.ForeignKey("experiments.id")),
        *_optional(sa.Text(), "label cell"),
        sa.UniqueConstraint("experiment_id", "cell"),
    )
    standalone = sa.text("experiment_id IS NULL")
    op.create_index(
        None,
        "requests",
        ["owner", "job_id"],
        unique=True,
        postgresql_where=standalone,
        sqlite_where=standalone,
    )


def _create_service() -> None:
    def keys(names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, sa.Text, primary_key=True) for name in names.split()]

    op.create_table("owners", *keys("owner"), *_required(MOMENT, "served_at"))
    op.create_table(
        "workers",
        *keys("id"),
        *_required(JSON, "profile"),
        *_required(MOMENT, "started_at live_until"),
    )
    _numbered("uploads", *_required(sa.Text(), "owner file"), *_required(sa.BigInteger(), "bytes"))
    _numbered(
        "tokens",
        *_required(sa.Text(), "owner role digest"),
        *_optional(MOMENT, "revoked_at"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "idempotency_keys",
        *keys("owner key"),
        *_required(sa.Text(), "fingerprint"),
        *_required(JSON, "outcome"),
        *_required(MOMENT, "created_at"),
    )
    installation = op.create_table("installation", *keys("id"), *_optional(sa.Text(), "store_mark"))
    op.bulk_insert(installation, [{"id": secrets.token_hex(6)}])


def _create_views() -> None:
    scores = ", ".join(SCORES.split())
    statistics = ", ".join(f"s.{name}[l.position] AS {name}" for name in STATISTICS.split())
    views = {
        "jobs": f"""id, state, network, initializer, dataset, seed, device, precision, spec, epoch,
            {scores}, findings, provenance, error, created_at, started_at, finished_at
            FROM jobs WHERE kind = 'training'""",
        "requests": """job_id, owner, name, tags, notes, priority, cancelled, experiment_id, label
            FROM requests""",
        "experiments": "id, owner, name, tags, notes, baseline, grid, created_at FROM experiments",
        "epochs": f"job_id, epoch, {scores}, learning_rate, seconds FROM epochs",
        "layers": f"""job_id, s.epoch, l.position, l.layer, l.kind, l.count, l.fan_in, l.fan_out,
            l.rule, l.expected_std, {statistics},
            ARRAY(SELECT unnest(s.histogram[l.position:l.position])) AS histogram
            FROM layer_statistics s JOIN layers l USING (job_id)""",
    }
    op.execute("CREATE SCHEMA results")
    for name, query in views.items():
        op.execute(f"CREATE VIEW results.{name} AS SELECT {query}")


def _numbered(name: str, *items: Any) -> None:
    key = sa.Column("id", KEY, primary_key=True)
    op.create_table(name, key, *_required(MOMENT, "created_at"), *items, sqlite_autoincrement=True)


def _of_job(name: str, *items: Any) -> None:
    job = sa.ForeignKey("jobs.id", ondelete="CASCADE")
    op.create_table(name, sa.Column("job_id", KEY, job, primary_key=True), *items)


def _required(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _optional(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]
