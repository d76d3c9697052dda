"""Hands out chat models: one per event loop, because a connection pool cannot be shared between loops."""

import asyncio
import functools
from collections import defaultdict

from leadhand.errors import InvalidInput, SetupError
from leadhand.events import Usage
from leadhand.models.chat import ChatModel, Experience
from leadhand.models.completions import Completions
from leadhand.models.integrations import Integration
from leadhand.models.limiter import Limiter
from leadhand.models.local import LocalModel, LocalModelError
from leadhand.models.on_device import OnDevice
from leadhand.models.providers import PROVIDERS, default_model, parse_model
from leadhand.settings import Settings

LOCAL_TIMEOUT_SECONDS = 1800  # a CPU reads a long prompt for minutes, and other agents' streams stall meanwhile


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_loop: defaultdict[asyncio.AbstractEventLoop, dict[str, ChatModel]] = defaultdict(dict)
        self._limiters = {
            name: Limiter(settings.max_model_calls, settings.model_retries) for name in (*PROVIDERS, "local")
        }
        self._experience: dict[str, Experience] = {}
        self.local: dict[str, LocalModel] = {}
        try:
            self.default = settings.model or default_model()
        except InvalidInput as error:
            raise SetupError(str(error)) from error
        self._register("The model setting", self.default)
        for name, role in settings.roles.items():
            if role.model:
                self._register(f"roles.{name}.model", role.model)
        for model in settings.fallback_models:
            self._register("fallback_models", model)
            if model in self.local and self.local[model].compact:
                raise SetupError(f"fallback_models: {model} is too small to call tools, so it cannot stand in.")

    def resolve(self, model: str) -> str:
        """The full name of a model that a run asks for. A bare name belongs to the default provider."""
        if model.partition(":")[0] not in (*PROVIDERS, "local"):
            model = f"{self.default.partition(':')[0]}:{model}"
        if parse_model(model)[0] == "local" and model not in self.local:
            raise InvalidInput(f"{model} is not in the settings, and a run cannot add a local model.")
        return model

    def get(self, model: str | None) -> ChatModel:
        models, model = self._by_loop[asyncio.get_running_loop()], model or self.default
        if model not in models:
            chosen = models[model] = self._build(self.resolve(model))
            others = [] if chosen.compact else dict.fromkeys(self._settings.fallback_models)
            chosen.fallbacks = [self._build(other) for other in others if other != chosen.model]
        return models[model]

    async def close_on_this_loop(self) -> None:
        for model in self._by_loop.pop(asyncio.get_running_loop(), {}).values():
            for each in (model, *model.fallbacks):
                await each.transport.close()

    def close(self) -> None:
        for local in self.local.values():
            local.close()

    def _register(self, setting: str, model: str) -> None:
        try:
            provider, name = parse_model(model)
            if provider == "local" and model not in self.local:
                self.local[model] = LocalModel(name, self._settings.models_dir, self._settings.context_tokens)
        except (InvalidInput, LocalModelError) as error:
            raise SetupError(f"{setting}: {error}") from error

    def _build(self, model: str) -> ChatModel:
        settings = self._settings

        def timeout(setting: str) -> float:
            is_default = setting not in settings.model_fields_set
            return LOCAL_TIMEOUT_SECONDS if model in self.local and is_default else float(getattr(settings, setting))

        make = functools.partial(
            ChatModel,
            model=model,
            max_output_tokens=settings.max_output_tokens,
            vision=False if model in self.local else settings.vision,
            reasoning_field=settings.reasoning_field,
            limiter=self._limiters[model.partition(":")[0]],
            experience=self._experience.setdefault(model, Experience()),
            retries=settings.model_retries,
            first_token_timeout=timeout("first_token_timeout_seconds"),
            idle_timeout=timeout("idle_timeout_seconds"),
        )
        if local := self.local.get(model):
            return make(transport=OnDevice(local), context_tokens=local.context_tokens, compact=local.compact)
        prefix, name = parse_model(model)
        provider = PROVIDERS[prefix]
        wire = (
            Completions(name, provider.base_url, provider.api_key) if provider.base_url else Integration(prefix, name)
        )
        return make(
            transport=wire,
            context_tokens=settings.context_tokens or provider.context_tokens,
            price=functools.partial(_price, provider.priced_as, name),
        )


def _price(provider: str, model: str, usage: Usage, cache_written: int) -> float | None:
    if not provider:
        return None
    import genai_prices  # slow to import, and a local model never needs it

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=cache_written,
    )
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None
