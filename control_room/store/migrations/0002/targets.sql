-- The tags that matter, for which control points are suggested, numbered from 1. The others have 0.
ALTER TABLE tags ADD COLUMN target INTEGER NOT NULL DEFAULT 0;
