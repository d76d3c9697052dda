"""The built-in roles, merged with those in the settings."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from langchain.agents.middleware import AgentMiddleware

from leadhand.errors import SetupError
from leadhand.settings import Role
from leadhand.tools import TOOLSETS

BUILT_IN = {
    "lead_agent": Role(description="Answers, and delegates", tools=["files", "planning", "task", "async"]),
    "orchestrator": Role(description="Directs long-lived agents", tools=["files", "planning", "orchestration"]),
    "general-purpose": Role(description="Reads, writes and works through any self-contained job"),
}


def all_roles(configured: Mapping[str, Role]) -> dict[str, Role]:
    roles = dict(BUILT_IN)
    for name, role in configured.items():
        if name not in BUILT_IN and not role.description:
            raise SetupError(f"roles.{name}.description is missing. The lead picks a role by it.")
        if unknown := [toolset for toolset in role.tools if toolset not in TOOLSETS]:
            raise SetupError(f"roles.{name}.tools: no toolset {unknown[0]}. The toolsets are: {', '.join(TOOLSETS)}.")
        given = {field: getattr(role, field) for field in role.model_fields_set}
        roles[name] = BUILT_IN.get(name, role).model_copy(update=given)
    return roles


def custom_middleware(name: str, role: Role) -> list[AgentMiddleware[Any, Any]]:
    made = []
    for spec in role.middleware:
        try:
            found = pkgutil.resolve_name(spec.use)
            made.append(found if isinstance(found, AgentMiddleware) else found(**spec.options))
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise SetupError(f"roles.{name}.middleware: cannot make {spec.use}: {error}") from error
        if not isinstance(made[-1], AgentMiddleware):
            raise SetupError(f"roles.{name}.middleware: {spec.use} is not an AgentMiddleware.")
    return made
