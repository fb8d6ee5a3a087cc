-- Each restore from a backup adds a row. The newest token tells running processes that what they hold is stale.
CREATE TABLE restores (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL,
    file_name TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL
);

-- A deleted unit gives up its name, and takes it back if it is still free when the unit returns.
ALTER TABLE units ADD COLUMN deleted_name TEXT;
ALTER TABLE units ADD COLUMN deleted_by TEXT;
