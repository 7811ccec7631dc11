"""What a backup holds, under the names that it has in the portal's home.

Only what is named here goes in. Above all the runs' folder does not: it holds hospitals' updates and
second moments, which say who was in the training set and must not outlive their phase.
"""

import re

FORMAT = 1
MANIFEST = "backup.json"
DATABASE = "portal.sqlite3"
SECRET_KEY = "secret-key"
MODELS = "models"
SCANS = "scans"

BY_OTHER_MEANS = (
    "With PostgreSQL, use its own tools. To back up: run `pg_dump --format=custom`, then copy "
    "portal/files-mark, portal/models and portal/scans from the bucket or the shared home, but never "
    "portal/runs, and keep CONFERRA_SECRET_KEY. To restore: put those files back, then run `pg_restore`. "
    "docs/storage.md has the steps."
)

STORED_FILE = re.compile(rf"{SCANS}/[0-9a-f]{{32}}|{MODELS}/[0-9a-f]+/\w[\w.-]*")
