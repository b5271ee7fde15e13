"""The only writer of clinical rows. Forms, the API, the feed and imports all call it, and share its rules.

A batch is `check`ed whole and then `store`d in chunks. One record is `add`ed, `correct`ed or `remove`d.
What is particular to a kind of record is in its module of `kinds`.
"""

from clinic.records.batches import Checked, Counts, check
from clinic.records.charting import note_event, note_missed_session, open_session, seat_for_today
from clinic.records.corrections import fingerprint, values_of
from clinic.records.kinds.bcm import review_bcm
from clinic.records.merging import merge, undo_merge
from clinic.records.registry import kind_named, kind_of
from clinic.records.single import Conflict, Invalid, Saved, StaleEdit, add, correct, remove
from clinic.records.storing import store
from clinic.records.streaming import feed
from clinic.records.undoing import check_undo, take_back, undo, uploads_repeated

__all__ = [
    "Checked",
    "Conflict",
    "Counts",
    "Invalid",
    "Saved",
    "StaleEdit",
    "add",
    "check",
    "check_undo",
    "correct",
    "feed",
    "fingerprint",
    "kind_named",
    "kind_of",
    "merge",
    "note_event",
    "note_missed_session",
    "open_session",
    "remove",
    "review_bcm",
    "seat_for_today",
    "store",
    "take_back",
    "undo",
    "undo_merge",
    "uploads_repeated",
    "values_of",
]
