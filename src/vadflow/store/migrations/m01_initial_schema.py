"""Migration 1: create the tables."""

import sqlite3

from vadflow.store.migrations.helpers import execute_statements


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
        CREATE TABLE cameras (name TEXT PRIMARY KEY, view BLOB, ignored TEXT DEFAULT '[]');
        CREATE TABLE videos (
            number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, camera TEXT, stamp TEXT,
            content TEXT, reached INTEGER, origin TEXT, activity TEXT);
        CREATE INDEX videos_by_camera ON videos (camera);
        CREATE INDEX videos_by_content ON videos (content);
        CREATE TABLE contents (
            video INTEGER PRIMARY KEY REFERENCES videos ON DELETE CASCADE, recording TEXT,
            width INTEGER, tracks BLOB, moments BLOB);
        CREATE TABLE candidates (
            id TEXT PRIMARY KEY, video INTEGER REFERENCES videos ON DELETE CASCADE,
            waiting INTEGER, kept TEXT, raised INTEGER, score REAL, threshold REAL, query TEXT,
            event TEXT, sight TEXT, arrays BLOB);
        CREATE INDEX candidates_by_video ON candidates (video);
        CREATE INDEX candidates_by_rank ON candidates (raised, score);
        CREATE INDEX candidates_waiting ON candidates (waiting) WHERE waiting;
        CREATE TABLE ordinary (key REAL, video TEXT, seconds REAL, margin REAL, vector BLOB);
        CREATE TABLE shown (
            span TEXT PRIMARY KEY, query TEXT, margin REAL, sight TEXT, arrays BLOB);
        CREATE TABLE skipped (name TEXT PRIMARY KEY, stamp TEXT, reason TEXT)
        """,
    )
