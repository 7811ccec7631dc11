import json
import re

import pytest

from tests.e2e.processes import CONFERRA, Demo, Process, finished
from tests.oidc_provider import CLIENT_ID, CLIENT_SECRET, running_provider


@pytest.fixture(scope="session")
def portal(tmp_path_factory, synthetic_model):
    """`conferra serve` with single sign-on and a live model, and no nodes."""
    home = tmp_path_factory.mktemp("portal")
    furnish = f"from tests.e2e.access.furnish import furnish; furnish({str(synthetic_model())!r})"
    with running_provider() as provider:
        sso = {"ISSUER": provider.issuer, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": CLIENT_SECRET}
        environment = {f"CONFERRA_OIDC_{name}": value for name, value in sso.items()}
        with Process([*CONFERRA, "serve", "--port", "0"], home, **environment) as process:
            process.wait_for_text("Conferra is at")
            secrets = json.loads(finished(home, "shell", "-v0", "--command", furnish).stdout)
            secrets["passwords"]["admin"] = (home / "portal" / "first-password").read_text().strip()
            yield Demo(process, re.search(r"http\S+", process.output)[0], **secrets)
