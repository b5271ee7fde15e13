"""Reports and estimates as JSON values."""

import math
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any

SIGNIFICANT_DIGITS = 10


def plain(value: Any) -> Any:
    """Dataclasses become dicts, arrays lists, dates ISO text, and NaN or infinity None."""
    if isinstance(value, float):
        return float(f"{value:.{SIGNIFICANT_DIGITS}g}") if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return [plain(item) for item in value]
