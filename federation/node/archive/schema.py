"""The archive's tables. Ids, accession numbers and UIDs appear only as keyed hashes."""

FORMAT = 1

SCHEMA = """
CREATE TABLE IF NOT EXISTS keys (name TEXT PRIMARY KEY, key BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS tasks (name TEXT PRIMARY KEY, definition TEXT NOT NULL);

CREATE TABLE IF NOT EXISTS sources (
    id INTEGER PRIMARY KEY, task TEXT NOT NULL, kind TEXT NOT NULL, place TEXT NOT NULL, name TEXT NOT NULL,
    -- Of every file's name and stamp at the last complete reading.
    signature TEXT NOT NULL DEFAULT '',
    activity TEXT NOT NULL DEFAULT '', done INT NOT NULL DEFAULT 0, total INT NOT NULL DEFAULT 0,
    tally TEXT NOT NULL DEFAULT '{}', error TEXT NOT NULL DEFAULT '', finished REAL,
    UNIQUE (task, kind, place)
);

-- Numbers are never used twice, as runs remember them.
CREATE TABLE IF NOT EXISTS images (
    id INTEGER PRIMARY KEY AUTOINCREMENT, task TEXT NOT NULL,
    -- One slice may be in a task once for each crop of it.
    pixels TEXT NOT NULL, variant TEXT NOT NULL,

    -- What settling.py derives from all the rest.
    state TEXT NOT NULL DEFAULT '', label INT, origin TEXT, trains INT NOT NULL DEFAULT 0,
    checks TEXT NOT NULL DEFAULT '', patient TEXT NOT NULL DEFAULT '', fold INT, has_patient_id INT,
    rules TEXT NOT NULL DEFAULT '', name TEXT NOT NULL DEFAULT '', source INT, problem TEXT DEFAULT '',
    boxes TEXT, crop TEXT, variables TEXT DEFAULT '{}', notes TEXT DEFAULT '[]',

    -- From the file.
    copy TEXT, modality TEXT, width INT, height INT, position REAL, frame INT, frames INT, synthetic INT,
    burned_in TEXT, instance TEXT, series TEXT, study TEXT, accession TEXT,
    exact_patient TEXT, exact_accession TEXT,

    -- From the examination of its picture.
    examined TEXT, picture TEXT, colour INT, concerns TEXT, measures TEXT,

    -- A label table's claim, then a person's.
    listed TEXT, own TEXT, decision TEXT, blackouts TEXT,
    UNIQUE (pixels, task, variant)
);
CREATE INDEX IF NOT EXISTS images_in_order ON images (task, id, state, label, origin, modality, checks);
CREATE INDEX IF NOT EXISTS images_to_count ON images (task, state, label, trains, checks, patient);
CREATE INDEX IF NOT EXISTS images_by_rules ON images (task, rules);
CREATE INDEX IF NOT EXISTS images_by_instance ON images (instance) WHERE instance != '';
CREATE INDEX IF NOT EXISTS images_by_series ON images (series) WHERE series != '';
CREATE INDEX IF NOT EXISTS images_by_study ON images (study) WHERE study != '';
CREATE INDEX IF NOT EXISTS images_by_accession ON images (accession) WHERE accession != '';

-- Every arrival. With no image, it was refused for its problem or, if it has none, withdrawn.
CREATE TABLE IF NOT EXISTS files (
    source INT NOT NULL, key TEXT NOT NULL, frame INT NOT NULL, name TEXT NOT NULL, stamp TEXT NOT NULL,
    image INT, claim TEXT NOT NULL, tagged TEXT NOT NULL, problem TEXT NOT NULL,
    missing INT NOT NULL DEFAULT 0,
    PRIMARY KEY (source, key, frame)
);
CREATE INDEX IF NOT EXISTS files_by_image ON files (image);

-- An alias is the same patient's other id: a table's for the tag's, and the reverse.
CREATE TABLE IF NOT EXISTS patients (
    image INT, patient TEXT, alias TEXT, PRIMARY KEY (image, patient, alias)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS patients_by_pseudonym ON patients (patient);

-- What a source holds besides image files, and cannot be used.
CREATE TABLE IF NOT EXISTS troubles (source INT NOT NULL, kind TEXT NOT NULL, name TEXT, reason TEXT);
CREATE INDEX IF NOT EXISTS troubles_by_source ON troubles (source, kind);

CREATE TABLE IF NOT EXISTS runs (
    task TEXT, hub TEXT, number INT, time REAL NOT NULL, images BLOB NOT NULL, PRIMARY KEY (task, hub, number)
);
CREATE TABLE IF NOT EXISTS withdrawals (patient TEXT PRIMARY KEY, time REAL, images INT, runs TEXT);
-- The pseudonyms and pixel hashes that are never taken in again.
CREATE TABLE IF NOT EXISTS barred (name TEXT PRIMARY KEY) WITHOUT ROWID;
"""
