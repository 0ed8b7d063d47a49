"""The text form in which tests compare rows, whichever database or file they come from."""

from collections.abc import Iterable
from decimal import Decimal

type Row = tuple[str | None, ...]


def format_value(value: object) -> str | None:
    """Formats a decimal without an exponent, bytes as lower-case hex, and any other non-NULL value with `str`."""
    if value is None:
        return None
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return value.hex()
    return str(value)


def format_rows(rows: Iterable[Iterable[object]]) -> list[Row]:
    """Formats each value and sorts the rows. Shorter values sort first, so non-negative integers sort numerically."""
    formatted_rows = [tuple(format_value(value) for value in row) for row in rows]
    return sorted(formatted_rows, key=lambda row: [(len(value or ""), value or "", value is not None) for value in row])
