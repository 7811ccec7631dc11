"""The `conferra-node` command."""

import argparse
import logging
import signal
import sys

from federation.errors import ConferraError
from federation.node.commands import archive, console, labels, membership, pacs, permissions, runs
from federation.startup import tune_process

logger = logging.getLogger(__name__)

COMMANDS = (
    console,
    labels,
    membership,
    permissions,
    runs,
    pacs,
    archive,
)


def main() -> None:
    tune_process()
    options = _parser().parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("federation").setLevel(logging.INFO)
    # A shell that starts a job in the background makes it ignore SIGINT.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        options.command(options)
    except ConferraError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        logger.info("Stopped. `conferra-node run` carries on.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("conferra-node", description="Train beside a hospital's images.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        module.add_to(commands)
    return parser
