"""Chat Completions against the model that Leadhand runs itself."""

import asyncio

from leadhand.models.completions import Completions
from leadhand.models.failures import ProviderError
from leadhand.models.local import LocalModel, LocalModelError
from leadhand.models.reply import ReplyBuilder

ADD_A_PROVIDER = (
    "To use a hosted model instead, put OPENAI_API_KEY, ANTHROPIC_API_KEY or GOOGLE_API_KEY "
    "in the environment or in .env, and restart Leadhand."
)


class OnDevice(Completions):
    def __init__(self, local: LocalModel) -> None:
        super().__init__(local.name, "", "", local.request_options)
        self.local = local

    async def prepare(self, reply: ReplyBuilder) -> None:
        loop, waited = asyncio.get_running_loop(), False

        def report(notice: str, progress: float | None) -> None:
            nonlocal waited
            waited = True
            loop.call_soon_threadsafe(reply.listener.announce, reply.id, notice, progress)

        try:
            endpoint = await self.local.endpoint(report)
        except LocalModelError as error:
            raise ProviderError(f"{str(error)[:400]} {ADD_A_PROVIDER}") from error
        if waited:
            report("", None)
        self.base_url, self.api_key = endpoint.base_url, endpoint.api_key
