"""Where the console listens, and the addresses by which a browser may call it."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from federation.addresses import checked_address, is_loopback
from federation.errors import ConferraError

DEFAULT_PORT = 8800
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Address:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    #: What people type, if that is not the host and port.
    public_url: str = ""
    cert: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.port < 2**16:
            raise ConferraError("A port is a number up to 65535.")
        if bool(self.cert) != bool(self.key):
            raise ConferraError("Give --cert and --key together.")
        if self.public_url and not checked_address(self.public_url).startswith("https:") and self.cert:
            raise ConferraError("With --cert, --url begins with https://.")
        if not is_loopback(self.host) and not (self.cert and self.public_url):
            raise ConferraError(
                "The console shows patients' images, so beyond this machine it needs TLS. Give --cert, --key "
                "and --url, or leave --host out and put a TLS proxy or an SSH tunnel in front."
            )

    @property
    def url(self) -> str:
        if self.public_url:
            return checked_address(self.public_url)
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.cert else 'http'}://{host}:{self.port}"

    @property
    def is_secure(self) -> bool:
        return self.url.startswith("https:")

    @property
    def cookie(self) -> str:
        """A browser shares cookies between a host's ports, where a portal or a second node may listen."""
        port = urlsplit(self.url).port or _DEFAULT_PORTS[urlsplit(self.url).scheme]
        return f"{'__Host-' if self.is_secure else ''}conferra_console_{port}"

    def answers_to(self, host_header: str) -> bool:
        """A page elsewhere can point its own name at this machine, but cannot make a browser send ours."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        return name == urlsplit(self.url).hostname or (not self.public_url and is_loopback(name))
