"""A layer says why its initializer left it alone, and which layer it is tied to."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

STATISTICS = (
    "mean std min max norm skew excess_kurtosis near_zero gradient_norm activation_mean "
    "activation_std signal_std dead_share saturated_share distance stable_rank distinct_units "
    "loglog_r2 loglog_slope"
)
REASONS = {
    "kind = 'norm' AND rule = 'constant 1'": (
        "It is a norm layer's scale, and the initializer draws matrices."
    ),
    "rule LIKE 'PyTorch''s default%'": "The initializer did not select it, or did not reach it.",
}
"""For the layers that are already stored, whose rule shows that they were left alone."""


def upgrade() -> None:
    for name in "left_alone", "tied_to":
        op.add_column("layers", sa.Column(name, sa.Text))
    layers = sa.table("layers", sa.column("left_alone"))
    for condition, reason in REASONS.items():
        op.execute(layers.update().where(sa.text(condition)).values(left_alone=reason))
    if op.get_bind().dialect.name == "postgresql":
        statistics = ", ".join(f"s.{name}[l.position] AS {name}" for name in STATISTICS.split())
        op.execute(
            f"""CREATE OR REPLACE VIEW results.layers AS SELECT job_id, s.epoch, l.position,
            l.layer, l.kind, l.count, l.fan_in, l.fan_out, l.rule, l.expected_std, {statistics},
            ARRAY(SELECT unnest(s.histogram[l.position:l.position])) AS histogram,
            l.left_alone, l.tied_to
            FROM layer_statistics s JOIN layers l USING (job_id)"""
        )
