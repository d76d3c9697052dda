"""Whether the shell and the MCP servers work, and how to fix what does not."""

from leadhand.errors import SetupError
from leadhand.models.probe import Finding
from leadhand.tools.toolkit import Toolkit

NETWORKS = {"public": "public sites only", "none": "no network", "host": "this machine's whole network"}
GET_ISOLATION = "Install bubblewrap and allow it user namespaces, or use Linux 6.2 or later with Landlock."


async def check_shell(kit: Toolkit) -> Finding:
    if missing := [folder for folder in kit.settings.shell_folders if not folder.exists()]:
        return Finding("shell", False, f"There is no {missing[0]}.", "Correct shell_folders.")
    try:
        sandbox = await kit.shell.sandbox()
    except SetupError as error:
        return Finding("shell", False, str(error), GET_ISOLATION)
    reasons = "".join(f" Not {kind}: {reason}" for kind, reason in sandbox.passed_over.items())
    if problem := await kit.shell.trial(sandbox, "python -V && pip list"):
        fix = "Install bash, and add to shell_folders any folder that this Python needs."
        return Finding("shell", False, f"Python does not run in it: {problem}", fix)
    if sandbox.kind == "none":
        detail = f"It is not isolated, so each command needs approval.{reasons}"
        return Finding("shell", kit.settings.sandbox == "none", detail, GET_ISOLATION)
    return Finding("shell", True, f"Isolated by {sandbox.kind}, with {NETWORKS[sandbox.network]}.{reasons}")


async def check_mcp(kit: Toolkit) -> list[Finding]:
    fix = "Correct or remove its table in mcp_servers. The other servers work without it."
    statuses = await kit.mcp.statuses()
    return [
        Finding(f"MCP {each.server}", not each.error, each.error or f"{each.tools} tools.", fix) for each in statuses
    ]
