"""Migration 3: rename tables, columns and JSON keys after the records that they hold."""

import json
import sqlite3

from vadflow.store.migrations.helpers import execute_statements, rename_keys


def migrate(connection: sqlite3.Connection) -> None:
    execute_statements(
        connection,
        """
        ALTER TABLE facts RENAME TO metadata;
        ALTER TABLE cameras RENAME view TO signature;
        ALTER TABLE cameras RENAME ignored TO masks;
        ALTER TABLE videos RENAME stamp TO stat_signature;
        ALTER TABLE videos RENAME content TO content_hash;
        ALTER TABLE videos RENAME reached TO cumulative_snippet_count;
        ALTER TABLE videos RENAME origin TO source;
        ALTER TABLE videos RENAME activity TO block_activity;
        ALTER TABLE contents RENAME TO video_arrays;
        ALTER TABLE video_arrays RENAME width TO embedding_dim;
        ALTER TABLE video_arrays RENAME moments TO search_embeddings;
        ALTER TABLE candidates RENAME waiting TO is_pending;
        ALTER TABLE candidates RENAME kept TO media_span;
        ALTER TABLE candidates RENAME raised TO is_event;
        ALTER TABLE candidates RENAME score TO adjusted_score;
        ALTER TABLE candidates RENAME sight TO descriptor_header;
        ALTER TABLE candidates RENAME arrays TO descriptor_arrays;
        ALTER TABLE ordinary RENAME TO background_samples;
        ALTER TABLE background_samples RENAME key TO sampling_key;
        ALTER TABLE background_samples RENAME vector TO embedding;
        ALTER TABLE shown RENAME TO verdict_descriptors;
        ALTER TABLE verdict_descriptors RENAME span TO verdict_key;
        ALTER TABLE verdict_descriptors RENAME sight TO descriptor_header;
        ALTER TABLE verdict_descriptors RENAME arrays TO descriptor_arrays;
        ALTER TABLE skipped RENAME TO unreadable_files;
        ALTER TABLE unreadable_files RENAME stamp TO stat_signature;
        UPDATE metadata SET name = 'encoder_id' WHERE name = 'space';
        UPDATE metadata SET name = 'scoring_fingerprint' WHERE name = 'question';
        UPDATE metadata SET name = 'watched_directory' WHERE name = 'watched';
        UPDATE metadata SET name = 'detail_columns' WHERE name = 'details';
        UPDATE metadata SET name = 'outputs_revision' WHERE name = 'written'
        """,
    )
    source_keys = {
        "nearby": "relative_path",
        "stamp": "stat_signature",
        "contents": "content_hashes",
        "key": "cache_key",
        "fps": "fallback_fps",
        "ignored": "mask_polygons",
        "rows": "prefix_snippet_count",
        "opening": "prefix_hash",
    }
    for number, text in connection.execute("SELECT number, source FROM videos").fetchall():
        source = json.dumps(rename_keys(json.loads(text), source_keys))
        connection.execute("UPDATE videos SET source = ? WHERE number = ?", (source, number))
