-- Empty until an engineer says. An outside driver, such as the weather, can cause but not be caused.
ALTER TABLE tags ADD COLUMN role TEXT NOT NULL DEFAULT ''
    CHECK (role IN ('', 'adjustable', 'disturbance', 'measurement', 'outside'));

-- A deleted unit keeps its records, so that deleting can be undone.
ALTER TABLE units ADD COLUMN deleted_at TEXT;
