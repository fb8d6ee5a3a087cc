-- The folder where a unit's historian drops exports.
CREATE TABLE watches (
    unit_id INTEGER PRIMARY KEY REFERENCES units,
    folder TEXT NOT NULL,
    problem TEXT NOT NULL DEFAULT '',  -- why it could not be looked into last time
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL
);

-- What became of each file that is in it now.
CREATE TABLE watched_files (
    unit_id INTEGER NOT NULL REFERENCES watches ON DELETE CASCADE,
    name TEXT NOT NULL,
    stamp TEXT NOT NULL,  -- its size and time of change when it was tried
    state TEXT NOT NULL CHECK (state IN ('waiting', 'reading', 'imported', 'known', 'refused')),
    message TEXT NOT NULL,
    attempts INTEGER NOT NULL,  -- readings begun and never ended
    tried_after INTEGER NOT NULL,  -- the last import that a person had made by then
    changed_at TEXT NOT NULL,
    PRIMARY KEY (unit_id, name)
);
