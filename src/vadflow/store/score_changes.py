"""The `score_changes` table: a log of the videos whose scores were stored, changed or renamed.

Triggers append to it. It lets scores.parquet be updated without reading every video's scores.
"""

from vadflow.store.database import Database

MAX_LOGGED_CHANGES = 100_000


class ScoreChangeRepository:
    """Reads the log. A cursor is the text that identifies one of its entries."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get_cursor(self) -> str:
        """Return the cursor of the latest entry. Its random part tells histories apart."""
        row = self._database.fetch_one("SELECT id, nonce FROM score_changes ORDER BY id DESC")
        return f"{row[0]} {row[1]}" if row else ""

    def find_changed_names(self, cursor: str) -> set[str] | None:
        """Return the names that were logged after `cursor`, or None if the log does not have it."""
        entry_id, _, nonce = cursor.partition(" ")
        rows = self._database.fetch_all(
            "SELECT id, nonce, name FROM score_changes WHERE id >= ? ORDER BY id", entry_id
        )
        if not rows or (str(rows[0][0]), str(rows[0][1])) != (entry_id, nonce):
            return None
        return {name for *_, name in rows[1:]}

    def prune_entries(self) -> None:
        """Keep the latest `MAX_LOGGED_CHANGES` entries, once there are twice as many."""
        min_id, max_id = self._database.fetch_one(
            "SELECT (SELECT min(id) FROM score_changes), (SELECT max(id) FROM score_changes)"
        )
        if max_id and max_id - min_id >= 2 * MAX_LOGGED_CHANGES:
            statement = "DELETE FROM score_changes WHERE id <= ?"
            self._database.execute(statement, max_id - MAX_LOGGED_CHANGES)
