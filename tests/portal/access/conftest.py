import pytest

from portal.environment import Provider
from tests.oidc_provider import CLIENT_ID, CLIENT_SECRET, running_provider


@pytest.fixture
def provider(settings):
    with running_provider() as provider:
        settings.OIDC = Provider(provider.issuer, CLIENT_ID, CLIENT_SECRET)
        yield provider
