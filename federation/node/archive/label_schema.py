"""The archive's tables for label tables' rows and for likely mislabels."""

SCHEMA = """
-- Rows that go on labelling images as they arrive. `key` is the narrowest of the hashed `ids`.
CREATE TABLE IF NOT EXISTS table_rows (
    task TEXT NOT NULL, key TEXT NOT NULL, ids TEXT NOT NULL, patient TEXT NOT NULL,
    upload INT NOT NULL, all_studies INT NOT NULL, claim TEXT NOT NULL,
    -- The images that it has labelled on their arrival.
    labelled TEXT NOT NULL DEFAULT '[]',
    PRIMARY KEY (key, task, ids)
);
CREATE INDEX IF NOT EXISTS table_rows_by_task ON table_rows (task, upload);

CREATE TABLE IF NOT EXISTS rankings (task TEXT PRIMARY KEY, time REAL NOT NULL, labels TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS suspects (
    image INTEGER PRIMARY KEY, task TEXT NOT NULL,
    label INT NOT NULL, suggested INT NOT NULL, score REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS suspects_in_order ON suspects (task, score DESC);
"""
