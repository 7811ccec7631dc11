"""Help comes at once, because no command imports the heavy libraries until it runs."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import contextlib, io, re, sys
from {module} import main

def help_of(*command):
    sys.argv = ["command", *command, "--help"]
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main()
    assert printed.getvalue().startswith("usage: "), command
    assert "torch" not in sys.modules, command
    return printed.getvalue()

for command in re.findall(r"(?m)^ {{{indent}}}([a-z][\\w-]*)(?:  |$)", help_of()):
    print(command, len(help_of(command)))
"""


@pytest.mark.parametrize(
    ("module", "indent", "one_command"), [("portal.manage", 2, "restore"), ("federation.node.cli", 4, "join")]
)
def test_no_commands_help_imports_torch(tmp_path, module, indent, one_command):
    command = [sys.executable, "-c", PROGRAM.format(module=module, indent=indent)]
    environment = os.environ | {"CONFERRA_HOME": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert one_command in result.stdout.split()
