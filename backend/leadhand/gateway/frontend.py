"""Where the page's files are: inside the installed package, or beside it in a checkout."""

import json
from pathlib import Path

import leadhand

_PACKAGE = Path(leadhand.__file__).parent
FRONTEND = next(folder for folder in (_PACKAGE / "frontend", _PACKAGE.parent.parent / "frontend") if folder.is_dir())
EXAMPLES = FRONTEND.with_name("examples")
HTMX = json.loads((FRONTEND / "htmx.json").read_text())
