"""Where the templates and static files of the portal and the node's console lie."""

from pathlib import Path

_package = Path(__file__).parent
# A wheel carries them inside the package; a checkout has them beside it.
_root = _package if (_package / "templates").is_dir() else _package.parent

TEMPLATES_FOLDER = _root / "templates"
STATIC_FOLDER = _root / "static"
