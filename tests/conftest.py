import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Set before anything reads it, so that no test can touch a real home.
os.environ["CONFERRA_HOME"] = tempfile.mkdtemp(prefix="conferra-tests-")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The public image sets, which are not part of the repository."""
    folder = Path(os.environ.get("CONFERRA_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public image sets are absent; set CONFERRA_TEST_DATA")
    return folder
