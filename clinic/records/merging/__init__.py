"""Makes one patient of two who are the same person, and two again if they were not.

The survivor keeps their ID and details. All that the other has moves to them, and the other's ID is retired.
"""

from clinic.records.merging.merge import merge
from clinic.records.merging.plan import Plan, plan
from clinic.records.merging.undo import Separated, undo_merge

__all__ = ["Plan", "Separated", "merge", "plan", "undo_merge"]
