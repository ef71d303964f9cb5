"""Plain JSON values from results and records."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any


def jsonable(value: Any) -> Any:
    """Convert to what strict JSON holds. NaN and infinity become null, unknown objects text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): jsonable(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(entry) for entry in value]
    if is_dataclass(value):
        public = (field.name for field in fields(value) if not field.name.startswith("_"))
        return {name: jsonable(getattr(value, name)) for name in public}
    if hasattr(value, "tolist"):
        return jsonable(value.tolist())
    return str(value)
