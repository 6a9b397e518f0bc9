"""Functions that several migrations use."""

import sqlite3
from collections.abc import Mapping
from typing import Any


def execute_statements(connection: sqlite3.Connection, script: str) -> None:
    """Run semicolon-separated statements. `executescript` would commit the open transaction."""
    for statement in script.split(";"):
        connection.execute(statement)


def rename_keys(values: Mapping[str, Any], new_keys: Mapping[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in values.items()}
