"""Functions that build SQL text."""

import uuid


def generate_unique_name(prefix: str) -> str:
    """Returns `prefix` with a random suffix, for use as a table, database or file name."""
    return f"{prefix}_{uuid.uuid4().hex[:10]}"


def quote_literal(text: str) -> str:
    """Returns `text` as a SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    """Returns `name` as a delimited SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
