"""Recordings that wait to be repaired, and sides that are not a restricted speaker's"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "pending_repairs",
        sa.Column("recording", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["recording"], ["recordings.id"], name=op.f("fk_pending_repairs_recording"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("recording", name=op.f("pk_pending_repairs")),
    )
    op.execute("INSERT INTO pending_repairs (recording) SELECT id FROM recordings")
    # Verifiers heard echo as silence, and kept their listening when a side was sent back. They start afresh.
    visits = sa.table("visits", sa.column("stage"), sa.column("heard", sa.LargeBinary()))
    op.execute(visits.update().where(visits.c.stage == "verify").values(heard=b""))
    op.create_table(
        "other_persons",
        sa.Column("side", sa.Text(), nullable=False),
        sa.Column("speaker", sa.Text(), nullable=False),
        sa.Column("entry", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["side"], ["sides.id"], name=op.f("fk_other_persons_side"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["speaker"], ["speakers.id"], name=op.f("fk_other_persons_speaker"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["entry"], ["log.seq"], name=op.f("fk_other_persons_entry")),
        sa.PrimaryKeyConstraint("side", "speaker", name=op.f("pk_other_persons")),
    )
