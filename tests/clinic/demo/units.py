from datetime import datetime
from zoneinfo import ZoneInfo

LONDON = ZoneInfo("Europe/London")
NOW = datetime(2026, 11, 4, 10, 15, tzinfo=LONDON)
SESSION = ["patient_id", "started_at"]


def with_sessions(readings, sessions):
    return readings.sort("measured_at").join_asof(
        sessions.sort("started_at"),
        left_on="measured_at",
        right_on="started_at",
        by="patient_id",
        check_sortedness=False,
    )


def with_truth(simulated, kind):
    truth = simulated.truth[kind]
    return simulated.tables[kind].hstack(truth.drop(simulated.tables[kind].columns, strict=False))
