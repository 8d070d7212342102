"""The scores of the averaged read-out. They stay null in what is already stored."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

PLAIN = "train_loss, train_accuracy, test_loss, test_accuracy, validation_loss, validation_accuracy"
AVERAGED = (
    "averaged_test_loss",
    "averaged_test_accuracy",
    "averaged_validation_loss",
    "averaged_validation_accuracy",
)


def upgrade() -> None:
    for table in "jobs", "epochs":
        for name in AVERAGED:
            op.add_column(table, sa.Column(name, sa.Double))
    if op.get_bind().dialect.name == "postgresql":
        _extend_views()


def _extend_views() -> None:
    """With the new columns last, a view can be replaced and keep its grants and dependent views."""
    averaged = ", ".join(AVERAGED)
    views = {
        "jobs": f"""id, state, network, initializer, dataset, seed, device, precision, spec, epoch,
            {PLAIN}, findings, provenance, error, created_at, started_at, finished_at, {averaged}
            FROM jobs WHERE kind = 'training'""",
        "epochs": f"job_id, epoch, {PLAIN}, learning_rate, seconds, {averaged} FROM epochs",
    }
    for name, query in views.items():
        op.execute(f"CREATE OR REPLACE VIEW results.{name} AS SELECT {query}")
