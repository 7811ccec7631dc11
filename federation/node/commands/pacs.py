"""Receiving images from a PACS, fetching them, and answering them."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from getpass import getpass
from pathlib import Path

from federation.errors import ConferraError
from federation.node.pacs import journal, settings
from federation.node.pacs.settings import Purpose
from federation.node.pacs.tls import Tls
from federation.progress import progress_bar


def add_to(commands: argparse._SubParsersAction) -> None:
    pacs = commands.add_parser("pacs", help="set up the DICOM receiver and the answers to a PACS")
    pacs.set_defaults(command=_show)
    steps = pacs.add_subparsers(metavar="STEP")

    def change(name: str, meaning: str, apply: Callable[..., None], *names: str) -> argparse.ArgumentParser:
        def command(options: argparse.Namespace) -> None:
            apply(*(getattr(options, each.lower()) for each in names))
            _print_settings()

        step = steps.add_parser(name, help=meaning, description=meaning)
        for each in names:
            step.add_argument(each.lower(), metavar=each)
        step.set_defaults(command=command)
        return step

    for purpose, meaning in (
        (Purpose.ARCHIVE, "join a task's archive"),
        (Purpose.OPINION, "get its opinion"),
    ):
        add = partial(settings.add_inbox, purpose=purpose)
        change(purpose, f"images sent to this AE title {meaning}", add, "TITLE", "TASK")
    change("remove", "give up one of this node's AE titles", settings.remove_inbox, "TITLE")
    change("allow", "accept a sender at an IP address or network", settings.allow_sender, "TITLE", "ADDRESS")
    change("disallow", "no longer accept a sender", settings.remove_sender, "TITLE")
    change("listen", "receive on another address or port", settings.listen_on, "ADDRESS", "PORT")
    change("answer-to", "the PACS that gets the answers", settings.answer_to, "TITLE", "HOST", "PORT")
    change("wait", "the pause after which a series counts as complete", settings.wait_for_series, "SECONDS")
    change("tls", "use TLS both ways, with these PEM files", _use_tls, "CERTIFICATE", "KEY", "CA")
    change("no-tls", "stop using TLS", lambda: settings.use_tls(None))
    steps.add_parser("echo", help="test the way to the PACS with a C-ECHO").set_defaults(command=_echo)
    _add_fetch(commands)


def _add_fetch(commands: argparse._SubParsersAction) -> None:
    fetch = commands.add_parser(
        "fetch",
        help="import images from a DICOMweb server",
        epilog="A bearer token is taken from CONFERRA_DICOMWEB_TOKEN. The password for --user is taken from "
        "CONFERRA_DICOMWEB_PASSWORD, or asked for.",
    )
    fetch.add_argument("url", metavar="URL", help="such as https://pacs.example.org/dicom-web")
    fetch.add_argument("--task", required=True, help="the task's name")
    for name, meaning in _FILTERS.items():
        fetch.add_argument(f"--{name.replace('_', '-')}", default="", help=meaning)
    fetch.add_argument("--user", default="", help="log in with this name and a password")
    fetch.add_argument("--ca", type=Path, metavar="FILE", help="a private certificate authority (PEM)")
    fetch.add_argument("--allow-http", action="store_true", help="allow plain HTTP beyond this machine")
    fetch.set_defaults(command=_fetch)


_FILTERS = {
    "modality": "such as CT or CR,DX; by default those of the task",
    "since": "the first study date, such as 2024-03-31, 31.3.2024, March 2024 or 2024",
    "until": "the last study date",
    "body_part": "such as CHEST",
    "patient": "a patient id",
    "accession": "an accession number",
}


def _use_tls(*files: str) -> None:
    certificate, key, ca = (Path(file).expanduser().absolute() for file in files)
    settings.use_tls(Tls(certificate=certificate, key=key, ca=ca))


def _print_settings() -> None:
    chosen = settings.load()
    print(f"Address: {chosen.address}, port {chosen.port}, {'with' if chosen.tls else 'without'} TLS")
    for title, inbox in chosen.inboxes.items():
        print(f"AE title {title}: {inbox.purpose}, {inbox.task}")
    for sender in chosen.senders:
        print(f"Sender {sender.title} at {sender.address}")
    if chosen.answers_to:
        print(f"Answers go to {chosen.answers_to}. A series ends after {chosen.series_seconds} s of quiet.")
    if chosen.missing:
        print(f"The receiver is off. {chosen.missing} See: conferra-node pacs --help")
    elif chosen.unreachable:
        print(f"{chosen.unreachable} Run: conferra-node pacs listen 0.0.0.0 {chosen.port}")


def _show(options: argparse.Namespace) -> None:
    _print_settings()
    print()
    for event in journal.events():
        print(f"{event.time:%Y-%m-%d %H:%M} {event.topic}: {event.words}")
    for each in journal.recent_answers(20):
        images = f"{each.images:,} image{'s' * (each.images > 1)}"
        line = f"{each.time:%Y-%m-%d %H:%M} {each.title}, {images}: {each.outcome}; {each.delivery}."
        print(f"{line} {each.problem}".rstrip())


def _echo(options: argparse.Namespace) -> None:
    from federation.node.pacs.sending import echo

    print(echo())


def _fetch(options: argparse.Namespace) -> None:
    from federation.node.pacs.dicomweb import Query, Server, fetch

    password = os.environ.get("CONFERRA_DICOMWEB_PASSWORD", "")
    if options.user and not password:
        if not sys.stdin.isatty():
            raise ConferraError("Put the password in CONFERRA_DICOMWEB_PASSWORD.")
        password = getpass(f"Password of {options.user}: ")
    token = os.environ.get("CONFERRA_DICOMWEB_TOKEN", "")
    server = Server(options.url, token, options.user, password, options.ca, options.allow_http)
    query = Query(**{name: getattr(options, name) for name in _FILTERS})
    with progress_bar() as progress:
        fetched = fetch(options.task, server, query, progress)
    print(fetched.summary())
    if fetched.failed:
        raise ConferraError("Some images could not be fetched. The same command tries only those again.")
