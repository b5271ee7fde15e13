"""Reports and estimates as JSON values."""

import math
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any

SIGNIFICANT_DIGITS = 10


def as_json(value: Any) -> Any:
    """Turn a value into what JSON can hold.

    Dataclasses become dicts, arrays lists, dates ISO text, and NaN or infinity None.
    """
    if isinstance(value, float):
        return float(f"{value:.{SIGNIFICANT_DIGITS}g}") if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if is_dataclass(value):
        return {field.name: as_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return as_json(value.tolist())
    return [as_json(item) for item in value]
