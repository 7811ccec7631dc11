"""Where the templates and static files of the portal and the node's console lie, and what they may load."""

from pathlib import Path

_package = Path(__file__).parent
# A wheel carries them inside the package; a checkout has them beside it.
_root = _package if (_package / "templates").is_dir() else _package.parent

TEMPLATES_FOLDER = _root / "templates"
STATIC_FOLDER = _root / "static"

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
