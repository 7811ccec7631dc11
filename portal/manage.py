"""The `conferra` command."""

import os
import sys
from importlib.util import find_spec

from federation.errors import ConferraError
from federation.startup import tune_process, tune_server

USAGE = """usage: conferra COMMAND [--help]

  demo         try everything on this machine, with four hospitals
  serve        run the portal
  worker       do the jobs of a portal on many machines
  simulate     train in one process and test the result
  compare      train several strategies on one split, and write a report
  predict      give opinions on image files
  preview      save image files as the viewer first shows them

  backup       save the portal's state as one file
  restore      restore a backup into an empty home
  movefiles    move a home's stored files into an S3 bucket
  movedatabase move a one-machine portal's database to PostgreSQL
  verifyaudit  check the audit log's hash chain
  removetotp   turn off someone's two-step login

Django's own commands work too; `conferra help` lists them."""


def main() -> None:
    if not all(map(find_spec, ("django", "channels"))):
        sys.exit(
            "This install runs a node: see `conferra-node --help`. "
            'For `conferra`, add the portal extra: pip install "conferra[portal]"'
        )
    if sys.argv[1:] in ([], ["--help"], ["-h"]):
        print(USAGE)
        return
    tune_process()
    if sys.argv[1] in ("serve", "worker") and not {"-h", "--help"} & set(sys.argv):
        tune_server()
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    try:
        execute_from_command_line()
    except ConferraError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
