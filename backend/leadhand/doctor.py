"""`leadhand doctor`: tries each part of the set-up, and says how to fix what fails. It can run beside a server."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from leadhand.agents.graph import make_lead_agent
from leadhand.agents.roles import all_roles
from leadhand.errors import SetupError
from leadhand.models.probe import Finding, probe
from leadhand.models.registry import Models
from leadhand.settings import Settings, load_settings
from leadhand.skills.library import load_skills
from leadhand.terminal import plain
from leadhand.tools.toolkit import Toolkit, open_toolkit

TRIAL_SECONDS = 30
NETWORKS = {"public": "public sites only", "none": "no network", "host": "this machine's whole network"}
GET_ISOLATION = "Install bubblewrap and allow it user namespaces, or use Linux 6.2 or later with Landlock."


async def run_doctor(config: Path | None, data_dir: str | None) -> int:
    failures = 0
    async for finding in _findings(config, data_dir):
        fix = "" if finding.ok else f"\n      Fix: {finding.fix}"
        print(plain(f"{'ok  ' if finding.ok else 'FAIL'}  {finding.subject}: {finding.detail}{fix}"), flush=True)
        failures += not finding.ok
    return 1 if failures else 0


async def _findings(config: Path | None, data_dir: str | None) -> AsyncIterator[Finding]:
    async with contextlib.AsyncExitStack() as stack:
        try:
            settings = load_settings(config, data_dir=data_dir)
            skills = load_skills(settings.skills_dirs)
            roles = all_roles(settings, skills)
            for name, role in roles.items():
                make_lead_agent(name, role)
            models = stack.enter_context(contextlib.closing(Models(settings)))
            stack.push_async_callback(models.close_on_this_loop)
            yield _data_folder(settings)
            kit = stack.enter_context(open_toolkit(settings, skills))
        except SetupError as error:
            yield Finding("settings", False, str(error), "Correct that, then run this again for the other checks.")
            return
        yield Finding("settings", True, f"Roles: {', '.join(roles)}. Skills: {', '.join(skills)}.")
        yield await _shell(kit)
        yield Finding("web search", True, f"It is set to {kit.web.search_provider}. No search was made.")
        for status in await kit.mcp.statuses():
            fix = f"Correct or remove [mcp_servers.{status.server}]. The other servers work without it."
            yield Finding(f"MCP {status.server}", not status.error, status.error or f"{status.tools} tools.", fix)
        wanted = [models.default, *(role.model for role in roles.values() if role.model), *settings.fallback_models]
        for name in dict.fromkeys(wanted):
            for finding in await probe(models.get(name)):
                yield Finding(f"{name}, {finding.subject}", finding.ok, finding.detail, finding.fix)


def _data_folder(settings: Settings) -> Finding:
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=settings.data_dir).close()
    except OSError as error:
        fix = "Choose a folder that you can write to, with --data-dir or LEADHAND_DATA_DIR."
        return Finding("data folder", False, f"{settings.data_dir}: {error.strerror}.", fix)
    return Finding("data folder", True, str(settings.data_dir))


async def _shell(kit: Toolkit) -> Finding:
    if missing := [folder for folder in kit.settings.shell_folders if not folder.exists()]:
        return Finding("shell", False, f"There is no {missing[0]}.", "Correct shell_folders.")
    try:
        sandbox = await kit.shell.sandbox()
        with tempfile.TemporaryDirectory() as folder:
            ran = await kit.shell.run("python -V && pip -V", Path(folder, "work"), Path(folder), TRIAL_SECONDS)
    except SetupError as error:
        return Finding("shell", False, str(error), GET_ISOLATION)
    reasons = "".join(f" Not {kind}: {reason}" for kind, reason in sandbox.passed_over.items())
    if ran.ending != "0":
        fix = "Install bash, and add to shell_folders any folder that this Python needs."
        return Finding("shell", False, f"Python does not run in it: {ran.output.strip()}", fix)
    if sandbox.kind == "none":
        detail = f"It is not isolated, so each command needs approval.{reasons}"
        return Finding("shell", kit.settings.sandbox == "none", detail, GET_ISOLATION)
    return Finding("shell", True, f"Isolated by {sandbox.kind}, with {NETWORKS[sandbox.network]}.{reasons}")
