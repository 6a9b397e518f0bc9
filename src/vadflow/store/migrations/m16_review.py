"""Migration 16: the change log that the review app follows, and which events have been seen."""

import sqlite3

LOG_VIDEO_CANDIDATES = (
    "INSERT INTO review_changes (event_id) SELECT id FROM candidates WHERE video ="
)
# A trigger inherits the conflict policy of its statement, so it cannot rely on OR IGNORE.
RECORD_ARRIVAL = (
    "INSERT INTO event_arrivals (id) SELECT NEW.id "
    "WHERE NEW.is_event AND NOT EXISTS (SELECT 1 FROM event_arrivals WHERE id = NEW.id)"
)
LOG_EVENT = "INSERT INTO review_changes (event_id) VALUES"
LOG_PART = "INSERT INTO review_changes (recording, hour) VALUES"

TABLES_AND_INDEXES = (
    """CREATE TABLE review_changes (
        number INTEGER PRIMARY KEY, nonce INTEGER DEFAULT (random()),
        event_id TEXT, recording TEXT, hour INTEGER)""",
    # It has no foreign key, because a repeated scan deletes every event and inserts it again.
    """CREATE TABLE event_arrivals (
        number INTEGER PRIMARY KEY, id TEXT UNIQUE, is_seen INTEGER DEFAULT 0,
        is_removed INTEGER DEFAULT 0, removed_video INTEGER, removed_peak REAL, removed_query TEXT)
    """,
    "CREATE INDEX unseen_arrivals ON event_arrivals (number) WHERE NOT is_seen AND NOT is_removed",
    "CREATE INDEX candidates_by_time ON candidates (is_event, event ->> 'time')",
    "CREATE INDEX parts_by_time ON recording_parts (metadata ->> 'start_time')",
    "INSERT INTO event_arrivals (id, is_seen) SELECT id, 1 FROM candidates WHERE is_event",
    "INSERT INTO review_changes DEFAULT VALUES",
)
TRIGGERS = {
    "candidate_inserted AFTER INSERT ON candidates": (
        f"{LOG_EVENT} (NEW.id); {RECORD_ARRIVAL}; "
        "UPDATE event_arrivals SET is_removed = 0 WHERE id = NEW.id AND is_removed"
    ),
    "candidate_updated AFTER UPDATE OF video, is_event, event, media_span ON candidates": (
        f"{LOG_EVENT} (NEW.id); {RECORD_ARRIVAL}"
    ),
    "candidate_deleted AFTER DELETE ON candidates": (
        f"{LOG_EVENT} (OLD.id); "
        "UPDATE event_arrivals SET is_removed = 1, removed_video = OLD.video, "
        "removed_peak = OLD.event ->> 'peak', removed_query = OLD.query WHERE id = OLD.id"
    ),
    "candidate_seen AFTER UPDATE OF is_seen ON event_arrivals": f"{LOG_EVENT} (NEW.id)",
    "candidates_renamed AFTER UPDATE OF name ON videos": f"{LOG_VIDEO_CANDIDATES} NEW.number",
    "candidates_positioned AFTER INSERT ON video_positions": f"{LOG_VIDEO_CANDIDATES} NEW.video",
    "candidates_moved AFTER UPDATE ON video_positions": f"{LOG_VIDEO_CANDIDATES} NEW.video",
    "part_inserted AFTER INSERT ON recording_parts": f"{LOG_PART} (NEW.recording, NEW.hour)",
    "part_deleted AFTER DELETE ON recording_parts": f"{LOG_PART} (OLD.recording, OLD.hour)",
    "review_changes_pruned AFTER INSERT ON review_changes WHEN NEW.number % 1000 = 0": (
        "DELETE FROM review_changes WHERE number <= NEW.number - 10000"
    ),
}


def migrate(connection: sqlite3.Connection) -> None:
    for statement in TABLES_AND_INDEXES:
        connection.execute(statement)
    for heading, body in TRIGGERS.items():
        connection.execute(f"CREATE TRIGGER {heading} BEGIN {body}; END")
