-- Converts a version 1 store. The line "-- schema.sql" stands for that file.

DROP VIEW results;
CREATE TEMP TABLE old_sequence AS SELECT * FROM sqlite_sequence WHERE name = 'photos';
CREATE TEMP TABLE old_groups AS SELECT * FROM groups;
CREATE TEMP TABLE old_classes AS SELECT * FROM classes;
CREATE TEMP TABLE old_photos AS SELECT * FROM photos;
CREATE TEMP TABLE old_corrections AS SELECT * FROM corrections;
CREATE TEMP TABLE old_examples AS SELECT * FROM examples;
DROP TABLE classes;
DROP TABLE groups;
DROP TABLE photos;
DROP TABLE corrections;
DROP TABLE examples;
DELETE FROM facts WHERE name = 'names';

-- schema.sql

INSERT INTO sqlite_sequence SELECT * FROM old_sequence;
INSERT INTO groups SELECT name, memory, 1 FROM old_groups;
INSERT INTO classes SELECT * FROM old_classes;
INSERT INTO photos
SELECT id, name, group_name, position, hash, hash, path, mask, width, height, automatic FROM old_photos;
INSERT OR IGNORE INTO examples
SELECT photos.group_name, hash, drawing, marks FROM old_examples JOIN photos USING (hash);

-- Version 1 showed a correction in every group that had its image, and did not store the image's name.
INSERT OR IGNORE INTO corrections
SELECT
    coalesce(photos.group_name, old_corrections.group_name), hash,
    coalesce(photos.name, 'SHA-256 ' || substr(hash, 1, 12)), drawing, edited, accepted
FROM old_corrections LEFT JOIN photos USING (hash);

-- Corrections whose group is gone get a checkpoint without images.
INSERT INTO checkpoints
SELECT DISTINCT '/0/' || group_name, group_name, 0, 0, '{}' FROM corrections
WHERE group_name NOT IN (SELECT name FROM groups);
UPDATE corrections SET group_name = '/0/' || group_name WHERE group_name NOT IN (SELECT name FROM groups);
INSERT INTO groups
SELECT group_name, '{"recipe": "", "looks": [], "feature_weights": {}, "learnt_on": 0}', 0 FROM checkpoints;

-- The one apply that version 1 could undo becomes step 1.
INSERT INTO steps (id, kind, description, last_drawing)
SELECT 1, 'apply', 'apply', (SELECT max(id) FROM drawings)
WHERE EXISTS (SELECT 1 FROM old_groups WHERE memory_before IS NOT NULL);
INSERT INTO step_groups SELECT name, 1, memory_before FROM old_groups WHERE memory_before IS NOT NULL;
INSERT OR IGNORE INTO step_drawings
SELECT group_name, 1, hash, 'automatic', automatic_before, NULL, old.revision != new.revision
FROM old_photos
JOIN drawings AS old ON old.id = automatic_before
JOIN drawings AS new ON new.id = automatic;

INSERT INTO attachments SELECT drawing, 'depth_cue', cue FROM depth_cues;
DROP TABLE depth_cues;

-- Version 1 listed scene files by mask name, without checksums.
CREATE TEMP TABLE old_scenes AS SELECT key FROM facts, json_each(facts.value) WHERE facts.name = 'scenes';
INSERT INTO artifacts SELECT 'depth/' || key, '', '' FROM old_scenes;
INSERT INTO artifacts SELECT 'graphs/' || substr(key, 1, length(key) - length('.png')) || '.json', '', '' FROM old_scenes;
DELETE FROM facts WHERE name = 'scenes';
