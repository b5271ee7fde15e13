"""What the board shows of each running session. It takes the same few queries for any number of chairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from clinic.care.bedsides import Bedside
from clinic.care.sessions import cuffs_of
from clinic.models import Unit
from clinic.web.board.trace import Trace


@dataclass(frozen=True)
class Tile:
    bedside: Bedside
    trace: Trace

    @property
    def elapsed(self) -> str:
        chair = self.bedside.chair
        hours, minutes = divmod((chair.now - chair.session.started_at) // timedelta(minutes=1), 60)
        return f"{hours} h {minutes:02} min"


def tiles(bedsides: Sequence[Bedside], unit: Unit) -> list[Tile]:
    cuffs = cuffs_of([bedside.chair.session for bedside in bedsides], unit)
    return [Tile(bedside, Trace(bedside.chair, cuffs[bedside.chair.session.pk])) for bedside in bedsides]
