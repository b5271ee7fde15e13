"""Turns bytes into text."""

import re

import charset_normalizer

from clinic.importing import limits

UNICODE = ["ascii", "utf_8", "utf_16", "utf_32"]
# A file of figures has too few letters to show its code page: one ° or µ passes for a Chinese character, and ñ
# for ń. So the decoder is offered the one that computers use where the unit is.
CITIES = {
    "cp1250": "Belgrade Bratislava Bucharest Budapest Ljubljana Prague Sarajevo Warsaw Zagreb",
    "cp1251": "Kyiv Minsk Moscow Skopje Sofia",
    "cp1253": "Athens",
    "cp1254": "Istanbul",
    "cp1255": "Jerusalem",
    "cp1256": "Baghdad Cairo Dubai Riyadh Tehran",
    "cp1257": "Riga Tallinn Vilnius",
    "gb18030": "Shanghai Urumqi",
    "cp950": "Hong_Kong Macau Taipei",
    "cp932": "Tokyo",
    "cp949": "Seoul",
}
# Elsewhere it is Western European, unless the file has whole words in another script.
WESTERN, OTHER_SCRIPTS = ["cp1252"], ["cp1251", "gb18030", "cp932", "cp949", "cp950"]
FOREIGN_WORD = re.compile(rb"(?!(.)\1)[\x80-\x9f\xa1-\xff]{4}")


def decode(data: bytes, chosen: str, time_zone: str) -> tuple[str, str] | None:
    """The text, and its encoding."""
    local = [page for page, cities in CITIES.items() if time_zone.rpartition("/")[2] in cities.split()]
    legacy = local or (OTHER_SCRIPTS if FOREIGN_WORD.search(data, 0, limits.MB) else WESTERN)
    offered = [chosen] if chosen else UNICODE + legacy
    # Names and codes are not prose, so no reading is thrown out for looking odd.
    readings = charset_normalizer.from_bytes(data, cp_isolation=offered, threshold=100)
    best = min(
        readings,
        key=lambda each: (each.encoding not in UNICODE, round(each.chaos, 1), offered.index(each.encoding)),
        default=None,
    )
    return None if best is None else (str(best), best.encoding)
