"""An experiment stores its question and its checkpoints. Earlier ones keep plain test accuracy."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0004"
down_revision = "0003"

JSON = sa.JSON().with_variant(JSONB(), "postgresql")


def upgrade() -> None:
    added: dict[str, Any] = {
        "question": JSON,
        "families": JSON,
        "auto_state": sa.Text(),
        "force": sa.Boolean(),
    }
    for name, kind in added.items():
        op.add_column("experiments", sa.Column(name, kind))
    op.create_index(None, "experiments", ["auto_state"])
    db = op.get_bind()
    experiments = sa.Table("experiments", sa.MetaData(), autoload_with=db)
    for id, grid, looks in db.execute(sa.select(*experiments.c["id", "grid", "looks"])).all():
        # The sizes of earlier looks were not kept, so the latest is the only checkpoint.
        share = 0.8 if looks == 1 else 0.1 / 2 ** (looks - 2)
        family = {
            "labels": [arm["label"] for arm in grid["initializers"]],
            "checkpoints": [{"seeds": len(grid["seeds"]), "share": share}],
            "next_share": 0.1 / 2 ** (looks - 1),
        }
        values = {"question": {"metric": "test_accuracy"}, "families": [family], "force": False}
        db.execute(experiments.update().where(experiments.c.id == id).values(values))
    if db.dialect.name == "postgresql":
        op.execute(
            "CREATE OR REPLACE VIEW results.experiments AS SELECT "
            "id, owner, name, tags, notes, baseline, grid, created_at, question FROM experiments"
        )
