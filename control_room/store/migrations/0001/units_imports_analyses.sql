-- Times of record are ISO 8601 in UTC. Ids are never reused, because URLs hold them.

CREATE TABLE units (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    simulated INTEGER NOT NULL,
    created_at TEXT NOT NULL
);

CREATE TABLE tags (
    unit_id INTEGER NOT NULL REFERENCES units,
    tag TEXT NOT NULL,
    description TEXT NOT NULL,
    unit TEXT NOT NULL,
    position REAL,
    low_limit REAL,
    high_limit REAL,
    PRIMARY KEY (unit_id, tag)
);

CREATE TABLE exclusions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    unit_id INTEGER NOT NULL REFERENCES units,
    first TEXT NOT NULL,  -- a time on the unit's clock, or a row number
    last TEXT NOT NULL,
    reason TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL
);

CREATE TABLE imports (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    unit_id INTEGER NOT NULL REFERENCES units,
    file_name TEXT NOT NULL,
    sha256 TEXT NOT NULL,  -- names the file in originals/
    shape TEXT NOT NULL,
    options TEXT NOT NULL,  -- JSON: the keywords that read the original this way again
    notes TEXT NOT NULL,  -- JSON
    series TEXT NOT NULL,  -- the file in series/ that holds this export alone
    keep TEXT NOT NULL CHECK (keep IN ('old', 'new')),  -- which value won a conflict
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL
);

CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    unit_id INTEGER NOT NULL REFERENCES units,
    number INTEGER NOT NULL,  -- counted within the unit; the highest is current
    import_ids TEXT NOT NULL,  -- JSON: the imports merged, in order
    series TEXT NOT NULL,
    tags TEXT NOT NULL,  -- JSON: the columns of the series
    clock TEXT NOT NULL CHECK (clock IN ('rows', 'local', 'zoned')),
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL,
    UNIQUE (unit_id, number)
);

-- Files that were uploaded and are not yet imported.
CREATE TABLE uploads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    file_name TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    options TEXT NOT NULL,  -- JSON
    replaces INTEGER REFERENCES imports  -- set when an import is being read again
);

CREATE TABLE remembered_answers (
    shape TEXT PRIMARY KEY,
    answers TEXT NOT NULL  -- JSON
);

CREATE TABLE analyses (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    version_id INTEGER NOT NULL REFERENCES versions,
    kind TEXT NOT NULL,
    settings TEXT NOT NULL,  -- JSON: with the data version, all that decides the result
    aside INTEGER NOT NULL,  -- made for a comparison, so never taken for the unit's latest
    state TEXT NOT NULL CHECK (state IN ('queued', 'running', 'done', 'failed', 'cancelled')),
    progress REAL NOT NULL DEFAULT 0,
    message TEXT NOT NULL DEFAULT '',  -- the stage while running, the reason once failed
    attempts INTEGER NOT NULL DEFAULT 0,
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL,
    finished_at TEXT
);
CREATE INDEX analyses_by_state ON analyses (state);
CREATE INDEX analyses_by_version ON analyses (version_id);

CREATE TABLE results (
    analysis_id INTEGER PRIMARY KEY REFERENCES analyses,
    body TEXT NOT NULL  -- JSON
);
