"""The hub, as a node calls it."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import httpx
from pydantic import Field, TypeAdapter

from federation import protocol
from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.home import home, replacing
from federation.methods import ArchitectureName
from federation.node.sent import Contents, SentLog
from federation.node.state import NodeState
from federation.protocol import Agenda, Digest, Enrolment, Failure, Heartbeat, Problem, Work

# That module loads torch, which most of the node's commands do without.
if TYPE_CHECKING:
    from federation.messages import Tensors

_DAMAGED = "A download was damaged on the way."
_PIECE_BYTES = 2**19
_VERSION_NAME: TypeAdapter[str] = TypeAdapter(Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")])


class HubUnreachableError(ConferraError):
    """The same call may work later."""


class WorkRefusedError(ConferraError):
    """The hub does not want this piece of work, or no longer does."""


class ShutOutError(ConferraError):
    """Nothing will work until a person steps in."""


class Hub:
    """Whatever a call carries is put in the log first. `_open` logs those that carry nothing."""

    def __init__(self, state: NodeState) -> None:
        self.url, self.log = state.url, SentLog(state.url)
        self.headers = {
            "Authorization": f"Bearer {state.credential}",
            protocol.VERSION_HEADER: protocol.VERSION,
        }
        self.tls = tls_context(state.ca_file) if state.url.startswith("https:") else None
        self._http = httpx.Client(
            base_url=f"{state.url}/node/",
            headers=self.headers,
            verify=self.tls or False,
            # Plain HTTP is loopback only, and a proxy would carry it off the machine.
            trust_env=self.tls is not None,
            timeout=httpx.Timeout(120, connect=10),
        )

    def enrol(self, enrolment: Enrolment) -> str:
        self.log.enrolment(enrolment)
        return self._call("POST", "enrol", content=enrolment.model_dump_json())["hospital"]

    def tasks(self) -> dict[str, Task]:
        return {name: Task.model_validate(fields) for name, fields in self._call("GET", "tasks").items()}

    def heartbeat(self, heartbeat: Heartbeat) -> None:
        self.log.heartbeat(heartbeat)
        self._call("POST", "heartbeat", content=heartbeat.model_dump_json())

    def agenda(self) -> Agenda:
        return Agenda.model_validate(self._call("GET", "work"))

    def request(self, work: Work, scratch: Path) -> "Tensors":
        from federation.messages import decode, digest_of, read_tensors

        if work.inline is None:
            self.download(work, "request", work.request, scratch)
            return read_tensors(scratch)
        if digest_of(work.inline) != work.request:
            raise HubUnreachableError(_DAMAGED)
        return decode(work.inline)

    def download(self, work: Work, part: str, digest: str, target: Path, *, durable: bool = False) -> None:
        with self._open("GET", f"assignments/{work.assignment}/{part}") as response:
            _save(response, target, digest, durable=durable)

    def pretrained_backbone(self, name: ArchitectureName) -> Path:
        """The file that runs use too, named by its digest. The hub is asked only the first time."""
        folder = home("node", "backbones", "pretrained")
        link = folder / name
        if not link.exists():
            with self._open("GET", f"pretrained/{name}") as response:
                digest = TypeAdapter(Digest).validate_python(response.headers.get(protocol.DIGEST_HEADER))
                if not (folder / digest).exists():
                    _save(response, folder / digest, digest)
            link.unlink(missing_ok=True)
            # Another process may be fetching the same.
            with suppress(FileExistsError):
                link.symlink_to(digest)
        return link.resolve()

    def live_version(self, task: str) -> str:
        """The model that this hospital may hold. `WorkRefusedError` says why there is none."""
        return _VERSION_NAME.validate_python(self._call("GET", f"tasks/{task}/live")["version"])

    def download_live(self, task: str, target: Path) -> None:
        """One of the live model's two files. Loading them checks both against the version's name."""
        with self._open("GET", f"tasks/{task}/live/{target.name}") as response:
            _save(response, target)

    def send_update(self, work: Work, update: Path, contents: Contents) -> None:
        self.log.update(work, contents, size := update.stat().st_size)
        headers = {
            "Content-Length": str(size),
            protocol.DIGEST_HEADER: contents.digest,
            protocol.FIGURES_HEADER: contents.figures,
        }
        with update.open("rb") as file:
            pieces = iter(partial(file.read, _PIECE_BYTES), b"")
            self._call("PUT", f"assignments/{work.assignment}/update", content=pieces, headers=headers)

    def report_failure(self, work: Work, problem: Problem) -> None:
        self.log.failure(work, problem)
        self._call(
            "POST",
            f"assignments/{work.assignment}/failure",
            content=Failure(problem=problem).model_dump_json(),
        )

    def _call(self, method: str, path: str, **options: Any) -> Any:
        with self._open(method, path, **options) as response:
            response.read()
            return response.json()

    @contextmanager
    def _open(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        if "content" not in options:
            self.log.request(path)
        try:
            with self._http.stream(method, path, **options) as response:
                self._check(response)
                yield response
        except httpx.TransportError as error:
            hint = " If it has a private CA, pass --ca FILE." if "CERTIFICATE_VERIFY" in str(error) else ""
            raise HubUnreachableError(f"{self.url} cannot be reached: {error}.{hint}") from error

    def _check(self, response: httpx.Response) -> None:
        status, kind = response.status_code, response.headers.get("Content-Type")
        if kind not in ("application/json", "application/octet-stream"):
            raise HubUnreachableError(f"{self.url} answered HTTP {status}, and not as a Conferra hub does.")
        if not response.is_success:
            response.read()
            detail = response.json().get("detail", f"HTTP {status}")
            if status in (401, 403, 426):
                raise ShutOutError(detail)
            raise WorkRefusedError(detail) if status in (400, 404, 409, 413) else HubUnreachableError(detail)


def _save(response: httpx.Response, target: Path, digest: str | None = None, *, durable: bool = True) -> None:
    from federation.messages import copy_hashed

    with replacing(target, durable=durable) as file:
        if copy_hashed(response.iter_bytes(), file) != digest and digest is not None:
            raise HubUnreachableError(_DAMAGED)


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise ConferraError(f"{ca_file} cannot be read as a PEM certificate.") from error
    return context
