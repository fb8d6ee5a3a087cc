-- A unit has two histories, and may lack either. Version numbers are counted across both.
ALTER TABLE versions ADD COLUMN kind TEXT NOT NULL DEFAULT 'series' CHECK (kind IN ('series', 'alarms'));
ALTER TABLE imports ADD COLUMN kind TEXT NOT NULL DEFAULT 'series' CHECK (kind IN ('series', 'alarms'));
-- What the file was given as. It may turn out to be the other.
ALTER TABLE uploads ADD COLUMN kind TEXT NOT NULL DEFAULT 'series' CHECK (kind IN ('series', 'alarms'));

-- Which devices are neighbours. A unit's newest row is in force; analyses name the one that they used.
CREATE TABLE topologies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    unit_id INTEGER NOT NULL REFERENCES units,
    file_name TEXT NOT NULL,
    pairs TEXT NOT NULL,  -- JSON: [[device, device], ...]; empty once the topology is removed
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL
);
