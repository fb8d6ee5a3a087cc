-- What experts have ruled. A row is never changed or removed: a later row supersedes it.
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    unit_id INTEGER NOT NULL REFERENCES units,
    kind TEXT NOT NULL CHECK (kind IN ('link', 'alarm_link', 'control_point', 'flood_root', 'no_alarm_loops')),
    first TEXT NOT NULL,  -- with kind and second, the subject: named by tags, so it outlives any analysis
    second TEXT NOT NULL,
    decision TEXT NOT NULL
        CHECK (decision IN ('confirm', 'reject', 'reverse', 'add', 'related', 'correct', 'defer', 'withdraw')),
    comment TEXT NOT NULL,
    handle TEXT NOT NULL,
    root TEXT NOT NULL,
    others TEXT NOT NULL,  -- JSON
    analysis_id INTEGER REFERENCES analyses,
    supersedes INTEGER UNIQUE REFERENCES verdicts,
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL
);
CREATE INDEX verdicts_by_subject ON verdicts (unit_id, kind, first, second);

CREATE TRIGGER verdicts_are_not_changed BEFORE UPDATE ON verdicts
BEGIN SELECT RAISE(ABORT, 'A verdict cannot be changed, only superseded.'); END;

CREATE TRIGGER verdicts_are_not_removed BEFORE DELETE ON verdicts
BEGIN SELECT RAISE(ABORT, 'A verdict cannot be removed, only superseded.'); END;

-- REPLACE removes a row without firing the trigger above, hence the test of the id.
CREATE TRIGGER verdicts_follow_the_latest BEFORE INSERT ON verdicts
WHEN NEW.id IN (SELECT id FROM verdicts) OR NEW.supersedes IS NOT (
    SELECT max(id) FROM verdicts
    WHERE unit_id = NEW.unit_id AND kind = NEW.kind AND first = NEW.first AND second = NEW.second
)
BEGIN SELECT RAISE(ABORT, 'A verdict must supersede the latest one on its subject.'); END;
