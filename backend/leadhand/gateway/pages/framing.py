"""An HTML file for a sandboxed frame. It has no origin and so no cookie, so the files that it uses go inside it."""

import base64
import contextlib
import mimetypes
import posixpath

from leadhand.errors import LeadhandError
from leadhand.workspace.folder import Workspace
from leadhand.workspace.paths import linked_file

MAX_INLINED_BYTES = 20_000_000
FRAME_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' data:; "
    "style-src 'unsafe-inline' data:; img-src data: blob:; font-src data:; form-action 'none'; frame-ancestors 'self'"
)


def self_contained(html: str, folder: str, workspace: Workspace) -> str:
    import turbohtml  # only a preview needs it in the server

    page, room = turbohtml.parse(html), MAX_INLINED_BYTES
    for element in page.select("img[src], script[src], link[rel=stylesheet][href]"):
        attribute = "href" if element.tag == "link" else "src"
        with contextlib.suppress(LeadhandError, OSError, ValueError):
            if room > 0 and (path := linked_file(element.attr(attribute) or "", workspace.root.name)):
                data, _ = workspace.read(workspace.locate(posixpath.join(folder, path)))
                if (room := room - len(data)) > 0:
                    kind = mimetypes.guess_type(path)[0]
                    element.attrs[attribute] = f"data:{kind};charset=utf-8;base64,{base64.b64encode(data).decode()}"
    return page.html
