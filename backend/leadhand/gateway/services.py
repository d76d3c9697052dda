"""What routes work with, and the parameters that they share."""

from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Request

from leadhand.errors import NotFound
from leadhand.models.registry import Models
from leadhand.runs.service import RunService
from leadhand.settings import Settings
from leadhand.store.database import Database
from leadhand.subagents.manager import OrchestrationManager
from leadhand.telemetry.metrics import Metrics
from leadhand.tools.toolkit import Toolkit
from leadhand.workspace.folder import Workspaces


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    manager: OrchestrationManager
    runs: RunService
    models: Models
    workspaces: Workspaces
    kit: Toolkit
    metrics: Metrics


# These are async so that FastAPI does not send each to a worker thread.
async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _thread_id(thread_id: str) -> str:
    try:
        return str(UUID(thread_id))
    except ValueError:
        raise NotFound("There is no such thread: a thread_id is a UUID.") from None


App = Annotated[Services, Depends(_services)]
ThreadId = Annotated[str, Depends(_thread_id)]
