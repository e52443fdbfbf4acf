-- The project database. masks/, instances/ and report.html are generated from it.
-- Names that the file format fixes, with the code's terms: drawing = segmentation, lesson = fitted model,
-- finding = prediction, fact = metadata, memory = GroupState, marks = labels, stamp = stat signature.

CREATE TABLE IF NOT EXISTS facts (
    name TEXT PRIMARY KEY,  -- settings, notes, skipped, version, reported
    value TEXT NOT NULL  -- JSON
);

-- Class ids are local to a group, so every table that holds class ids is keyed by group_name.
CREATE TABLE IF NOT EXISTS groups (
    name TEXT PRIMARY KEY,  -- the subdirectory; empty for a single group; starts with "/" for a checkpoint
    memory TEXT NOT NULL,  -- JSON: the fitted models that it uses; see group_state.py
    modified_version INTEGER NOT NULL DEFAULT 0  -- the project version of the user's last change since the fit
);

-- A group that is the saved state of another one, from before a run replaced it.
CREATE TABLE IF NOT EXISTS checkpoints (
    group_name TEXT PRIMARY KEY REFERENCES groups ON DELETE CASCADE,
    original_name TEXT NOT NULL,
    version INTEGER NOT NULL,
    image_count INTEGER NOT NULL,  -- without those that were already absent
    settings TEXT NOT NULL  -- JSON: those of the run that produced the state
);

CREATE TABLE IF NOT EXISTS classes (
    group_name TEXT NOT NULL REFERENCES groups ON DELETE CASCADE ON UPDATE CASCADE,
    id INTEGER NOT NULL,  -- the value in masks/
    name TEXT NOT NULL,
    PRIMARY KEY (group_name, id)
);

-- The images of the last run.
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    group_name TEXT NOT NULL,
    position INTEGER NOT NULL,
    hash TEXT NOT NULL,  -- identifies the image: SHA-256 of the first file that had these pixels
    file_hash TEXT NOT NULL,  -- SHA-256 of the file at the last run
    path TEXT,  -- absolute, at the last run; NULL for an image that was given as pixels
    mask TEXT NOT NULL,  -- below masks/ and instances/
    width INTEGER NOT NULL,  -- after EXIF orientation
    height INTEGER NOT NULL,
    automatic INTEGER NOT NULL  -- the segmentation that the method predicted
);
CREATE INDEX IF NOT EXISTS photos_by_hash ON photos (hash);
CREATE INDEX IF NOT EXISTS photos_by_mask ON photos (mask);
CREATE INDEX IF NOT EXISTS photos_by_group ON photos (group_name);

-- Images that a group has results for, but that were not in its last run.
CREATE TABLE IF NOT EXISTS absent_images (
    group_name TEXT NOT NULL REFERENCES groups ON DELETE CASCADE ON UPDATE CASCADE,
    hash TEXT NOT NULL,
    automatic INTEGER NOT NULL,
    PRIMARY KEY (group_name, hash)
);
CREATE INDEX IF NOT EXISTS absent_images_by_hash ON absent_images (hash);

CREATE VIEW IF NOT EXISTS group_members AS
SELECT group_name, hash, automatic FROM photos
UNION ALL
SELECT group_name, hash, automatic FROM absent_images;

-- Identifies an image whose file has other bytes but the same pixels.
CREATE TABLE IF NOT EXISTS pixel_hashes (
    hash TEXT PRIMARY KEY,
    pixel_hash TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL
) WITHOUT ROWID;

-- The user's edits. A run never deletes the last row of a hash, even when the image is gone.
CREATE TABLE IF NOT EXISTS corrections (
    group_name TEXT NOT NULL REFERENCES groups ON DELETE CASCADE ON UPDATE CASCADE,
    hash TEXT NOT NULL,
    image_name TEXT NOT NULL,  -- the last known one
    drawing INTEGER NOT NULL,
    edited INTEGER NOT NULL,
    accepted INTEGER NOT NULL,
    PRIMARY KEY (group_name, hash)
);
CREATE INDEX IF NOT EXISTS corrections_by_hash ON corrections (hash);

-- From --examples and --scribbles.
CREATE TABLE IF NOT EXISTS examples (
    group_name TEXT NOT NULL REFERENCES groups ON DELETE CASCADE ON UPDATE CASCADE,
    hash TEXT NOT NULL,
    drawing INTEGER,  -- NULL for strokes
    marks BLOB NOT NULL,  -- runs of class ids; 255 is unmarked
    PRIMARY KEY (group_name, hash)
);

-- The undo history of project-wide steps.
CREATE TABLE IF NOT EXISTS steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,  -- apply, merge or delete
    description TEXT NOT NULL,
    last_drawing INTEGER NOT NULL,  -- the highest drawing id when the step was made
    class_id INTEGER,  -- the class that a merge or delete removed
    class_name TEXT,
    target_class_id INTEGER  -- 0 for a delete
);

-- The state of each affected group before a step.
CREATE TABLE IF NOT EXISTS step_groups (
    group_name TEXT NOT NULL REFERENCES groups ON DELETE CASCADE ON UPDATE CASCADE,
    step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
    memory TEXT NOT NULL,
    PRIMARY KEY (group_name, step)
);

-- The state of each affected image before a step.
CREATE TABLE IF NOT EXISTS step_drawings (
    group_name TEXT NOT NULL,
    step INTEGER NOT NULL,
    hash TEXT NOT NULL,
    role TEXT NOT NULL,  -- automatic, example or correction
    drawing INTEGER,
    marks BLOB,  -- for an example
    is_changed INTEGER NOT NULL,  -- false where an apply changed only the confidence
    PRIMARY KEY (group_name, step, hash, role),
    FOREIGN KEY (group_name, step) REFERENCES step_groups ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX IF NOT EXISTS step_drawings_by_drawing ON step_drawings (drawing);

-- The steps that can be undone: those of a checkpoint wait until it is restored.
CREATE VIEW IF NOT EXISTS active_steps AS
SELECT * FROM steps
WHERE id IN (SELECT step FROM step_groups WHERE group_name NOT IN (SELECT group_name FROM checkpoints));

-- A segmentation is never changed, only replaced.
CREATE TABLE IF NOT EXISTS drawings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    revision INTEGER NOT NULL,  -- a digest of both masks
    confidence REAL NOT NULL
);

CREATE TABLE IF NOT EXISTS instance_maps (
    drawing INTEGER PRIMARY KEY REFERENCES drawings ON DELETE CASCADE,
    runs BLOB NOT NULL  -- see core/rle.py
);

-- Task-specific data of a segmentation.
CREATE TABLE IF NOT EXISTS attachments (
    drawing INTEGER NOT NULL REFERENCES drawings ON DELETE CASCADE,
    name TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (drawing, name)
);

CREATE TABLE IF NOT EXISTS instances (
    drawing INTEGER NOT NULL REFERENCES drawings ON DELETE CASCADE,
    id INTEGER NOT NULL,  -- the value in instances/
    class_id INTEGER NOT NULL,
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    area INTEGER NOT NULL,
    confidence REAL NOT NULL,
    PRIMARY KEY (drawing, id)
) WITHOUT ROWID;

-- Each image with its visible segmentation: the correction, or else the example, or else the automatic one.
CREATE VIEW IF NOT EXISTS results AS
SELECT
    photos.*,
    drawings.id AS drawing,
    drawings.revision,
    CASE WHEN drawings.id = automatic AND corrections.hash IS NULL THEN confidence ELSE 1.0 END AS confidence,
    CASE
        WHEN corrections.hash IS NOT NULL THEN CASE WHEN accepted THEN 'accepted' ELSE 'edited' END
        WHEN examples.drawing IS NOT NULL THEN 'accepted'
        ELSE 'automatic'
    END AS state,
    coalesce(corrections.drawing, examples.drawing) IS NULL AND EXISTS (
        SELECT 1 FROM step_drawings
        WHERE group_name = photos.group_name AND hash = photos.hash AND is_changed
            AND step = (SELECT max(id) FROM active_steps WHERE kind = 'apply')
    ) AS changed
FROM photos
LEFT JOIN corrections USING (group_name, hash)
LEFT JOIN examples USING (group_name, hash)
JOIN drawings ON drawings.id = coalesce(corrections.drawing, examples.drawing, automatic);

CREATE TABLE IF NOT EXISTS lessons (
    key TEXT PRIMARY KEY,  -- a digest of its configuration and training data
    described_as TEXT NOT NULL,  -- the method's cache key
    arrays BLOB NOT NULL  -- .npz, without pickles
);

-- The predictions of a run that has not been committed, with the method's class ids.
CREATE TABLE IF NOT EXISTS findings (
    lesson TEXT NOT NULL,
    hash TEXT NOT NULL,
    drawing INTEGER NOT NULL,
    PRIMARY KEY (lesson, hash)
) WITHOUT ROWID;

-- Files whose size and times are unchanged are not read again.
CREATE TABLE IF NOT EXISTS stamps (
    path TEXT PRIMARY KEY,
    stamp TEXT NOT NULL,
    hash TEXT NOT NULL,  -- SHA-256 of the file
    width INTEGER NOT NULL,
    height INTEGER NOT NULL
);

-- Every mask that may have been written, finished or not. No other is ever deleted.
CREATE TABLE IF NOT EXISTS files (
    mask TEXT PRIMARY KEY,
    revision INTEGER,  -- what masks/ and instances/ hold; NULL until they are written
    mask_stamp TEXT,  -- checksum, size and time, which detect changes by other programs
    instances_stamp TEXT
);

-- The other files that are derived from results, such as those in graphs/ and depth/.
CREATE TABLE IF NOT EXISTS artifacts (
    path TEXT PRIMARY KEY,  -- relative to the output directory
    fingerprint TEXT NOT NULL,  -- a digest of what it was derived from
    checksum TEXT NOT NULL
);
