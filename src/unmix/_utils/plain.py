"""Results in the types that JSON has."""

from typing import Any


def plain_json(value: Any) -> Any:
    """``value`` in JSON's own types. NaN and infinity, which JSON lacks, become null."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: plain_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    if isinstance(value, float):
        return value if abs(value) < float("inf") else None
    return value if value is None or isinstance(value, int | str) else str(value)
