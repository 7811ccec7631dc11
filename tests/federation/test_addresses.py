import pytest

from federation.addresses import checked_address
from federation.errors import ConferraError


@pytest.mark.parametrize(
    "address", ["http://127.0.0.1:8000", "http://localhost", "http://[::1]:1", "https://hub.example"]
)
def test_https_and_loopback_are_accepted(address):
    assert checked_address(f" {address}/dashboard/ ") == address


@pytest.mark.parametrize(
    "address", ["http://hub.example", "http://127.0.0.1.hub.example", "http://localhost@hub.example"]
)
def test_plain_http_elsewhere_is_refused(address):
    with pytest.raises(ConferraError, match="Plain HTTP is refused"):
        checked_address(address)


@pytest.mark.parametrize(
    "address", ["hub.example", "ftp://hub.example", "https://", "https://hub.example:port", "http://["]
)
def test_other_text_is_not_an_address(address):
    with pytest.raises(ConferraError, match="is not an address"):
        checked_address(address)
