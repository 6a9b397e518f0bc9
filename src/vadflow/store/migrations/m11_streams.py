"""Migration 11: add the state of each live camera, and the time of a watch's last poll."""

import sqlite3


def migrate(connection: sqlite3.Connection) -> None:
    connection.execute(
        """
        CREATE TABLE streams (
            camera TEXT PRIMARY KEY, is_connected INTEGER, reason TEXT, last_packet_time REAL)
        """
    )
    connection.execute(
        """
        CREATE TABLE stream_outages (
            camera TEXT PRIMARY KEY, offline_time REAL, video_number INTEGER)
        """
    )
    connection.execute("CREATE TABLE watch_polls (id INTEGER PRIMARY KEY, poll_time REAL)")
