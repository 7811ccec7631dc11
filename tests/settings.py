"""The portal's own settings, under a home that no real portal uses."""

import atexit
import os
import shutil
import tempfile

os.environ["CONFERRA_HOME"] = tempfile.mkdtemp(prefix="conferra-tests-")
atexit.register(shutil.rmtree, os.environ["CONFERRA_HOME"], ignore_errors=True)

from portal.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
