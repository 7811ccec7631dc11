"""A DICOMweb server, as a node calls it. Its errors quote addresses with patients in them; ours do not."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom.datadict import tag_for_keyword
from retrying import RetryError

from federation.addresses import is_loopback
from federation.errors import ConferraError
from federation.imaging.limits import check_file_size
from federation.node.client import tls_context
from federation.node.pacs.quiet import silence_libraries

PAGE = 200
CONNECT_SECONDS, REPLY_SECONDS = 10, 120

#: One match of a search, in DICOM's JSON.
Match = dict[str, Any]


class ServerRefusedError(ConferraError):
    """This request failed, and others may not."""


@dataclass(frozen=True)
class Server:
    url: str
    token: str = field(default="", repr=False)
    user: str = ""
    password: str = field(default="", repr=False)
    ca: Path | None = None
    allow_http: bool = False


class _BoundedSession(requests.Session):
    def send(self, request: Any, **options: Any) -> requests.Response:
        # A redirect could lead to plain HTTP, or to another host.
        response = super().send(request, **options | {"stream": True, "allow_redirects": False})
        with response:
            body = bytearray()
            for chunk in response.iter_content(2**20):
                body += chunk
                check_file_size(len(body))
        response._content = bytes(body)
        if response.is_redirect:
            raise ConferraError("The server redirects to another address. Give the final one.")
        return response


@contextmanager
def connected(server: Server) -> Iterator[DICOMwebClient]:
    silence_libraries()
    url = _checked_url(server)
    with _BoundedSession() as session:
        # The environment could replace the CA or the login, or send plain HTTP to a proxy.
        session.trust_env = False
        if url.startswith("https:"):
            tls_context(server.ca)
            session.verify = str(server.ca or "") or ssl.get_default_verify_paths().cafile or True
            session.proxies = requests.utils.get_environ_proxies(url)
        if server.user:
            session.auth = (server.user.encode(), server.password.encode())  # type: ignore[assignment]
        elif token := server.token.strip().removeprefix("Bearer "):
            if not (token.isascii() and token.isprintable()):
                raise ConferraError("The token has a line break or another character that no token has.")
            session.headers["Authorization"] = f"Bearer {token}"
        yield DICOMwebClient(url, session, timeout=(CONNECT_SECONDS, REPLY_SECONDS), permissive_uid=True)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except ConferraError:
        raise
    except requests.exceptions.SSLError:
        raise ConferraError("TLS with the server failed. If it has a private CA, pass --ca FILE.") from None
    except (requests.ConnectionError, requests.Timeout, RetryError):
        raise ConferraError(
            "The server cannot be reached, or is too busy. What was fetched is kept."
        ) from None
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", None)
        if status in (401, 403):
            raise ConferraError(f"The server refused the login (HTTP {status}).") from None
        raise ServerRefusedError(f"The server answered HTTP {status}.") from None
    except Exception:
        raise ServerRefusedError("The server's answer is not DICOMweb.") from None


def every_match(search: Callable[..., list[Match]], uid: str, **options: Any) -> Iterator[Match]:
    """A server may give fewer than were asked for and still have more, so only an empty page is the end."""
    seen: set[str] = set()
    offset = 0
    while True:
        with explained():
            page = search(limit=PAGE, offset=offset, **options)
            new = {text_of(match, uid): match for match in page if text_of(match, uid) not in seen}
        if not new:
            if page and len(page) == PAGE:
                raise ConferraError("The server gives the same page again. Narrow the search, as by dates.")
            return
        seen.update(new)
        offset += len(page)
        yield from new.values()


def text_of(match: Match, keyword: str) -> str:
    return str((match.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or [""])[0] or "")


def _checked_url(server: Server) -> str:
    try:
        parts = urlsplit(server.url.strip())
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https"):
        raise ConferraError("The address must be like https://pacs.example.org/dicom-web.")
    if parts.username or parts.password or parts.query:
        raise ConferraError("Leave logins and anything after ? out of the address: others can see it.")
    if parts.scheme == "http" and not (is_loopback(host) or server.allow_http):
        raise ConferraError(
            "Plain HTTP would show patients and the login to the network. Use https, or pass --allow-http."
        )
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
