-- A period that an engineer accepted as normal running, and the graph of that time. A unit's newest row counts.
CREATE TABLE baselines (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    unit_id INTEGER NOT NULL REFERENCES units,
    analysis_id INTEGER NOT NULL REFERENCES analyses,
    first TEXT NOT NULL,  -- a time on the unit's clock, or a row number
    last TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL
);
