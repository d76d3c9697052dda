"""The wiring. `with open_leadhand(settings) as app` gives the whole product, less its HTTP server."""

import contextlib
from collections.abc import Iterable, Iterator

from leadhand.agents.roles import all_roles
from leadhand.agents.runner import AgentRunner
from leadhand.errors import SetupError
from leadhand.gateway.services import Services
from leadhand.models.registry import Models
from leadhand.runs.service import RunService
from leadhand.settings import Settings, load_settings
from leadhand.skills.library import load_skills
from leadhand.store.database import Database
from leadhand.subagents.executor import SubagentExecutor
from leadhand.subagents.manager import OrchestrationManager
from leadhand.tools.custom import custom_tools
from leadhand.tools.toolkit import open_toolkit
from leadhand.workspace.folder import Workspaces


@contextlib.contextmanager
def open_leadhand(settings: Settings | None = None, tools: Iterable[object] = ()) -> Iterator[Services]:
    """Leaving the block ends no work: `manager.recover()` takes it up again in the next process."""
    settings = settings or load_settings()
    skills = load_skills(settings.skills_dirs)
    custom = custom_tools(settings, tools)
    roles = all_roles(settings, skills, custom)
    with contextlib.ExitStack() as stack:
        models = stack.enter_context(contextlib.closing(Models(settings)))
        try:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            database = stack.enter_context(contextlib.closing(Database(settings.data_dir)))
            workspaces = Workspaces(settings.data_dir)
        except OSError as error:
            raise SetupError(f"data_dir: cannot use {settings.data_dir}: {error.strerror}.") from error
        kit = stack.enter_context(open_toolkit(settings, skills, custom))
        executor = SubagentExecutor(AgentRunner(roles, models, workspaces, kit).run_turn, settings.execution_threads)
        manager = OrchestrationManager(database, executor, roles, lambda event, state: None)

        async def wind_down_loop() -> None:
            await manager.flush_this_loop()
            await models.close_on_this_loop()
            await kit.web.close_on_this_loop()

        stack.callback(executor.close, wind_down_loop)
        yield Services(settings, database, manager, RunService(manager, models, workspaces), models, workspaces, kit)
