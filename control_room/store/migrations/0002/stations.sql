-- What the tags of a data version's series measure, where any is a pollutant or the weather.
CREATE TABLE recognitions (
    of_series TEXT PRIMARY KEY,  -- the name of its file
    meanings TEXT NOT NULL,  -- JSON, by tag; "" where an engineer has said that it is none of these
    assumed_units TEXT NOT NULL  -- JSON, by tag: units that no file gave and no engineer has confirmed
);

-- Where a unit's Open-Meteo series come from. The key is never stored.
CREATE TABLE feeds (
    unit_id INTEGER PRIMARY KEY REFERENCES units,
    kind TEXT NOT NULL CHECK (kind IN ('station', 'outside')),
    latitude REAL NOT NULL,
    longitude REAL NOT NULL,
    zone TEXT NOT NULL,  -- of a station's days, or of a plant's clock
    variables TEXT NOT NULL,  -- JSON
    created_by TEXT NOT NULL,
    created_at TEXT NOT NULL
);
