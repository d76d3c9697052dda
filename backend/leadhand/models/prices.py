"""What a call costs, by the list that comes with genai-prices. That is slow to import, and a local model needs none."""

import functools
from typing import Any

from leadhand.events import Usage


def price(provider: str, model: str, usage: Usage, cache_written: int) -> float | None:
    if not provider or not (listed := _listed(provider, model)):
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=cache_written,
    )
    try:
        return float(listed[1].calc_price(counts, listed[0]).total_price)
    except (LookupError, ValueError):
        return None


@functools.lru_cache(maxsize=256)
def _listed(provider: str, model: str) -> tuple[Any, Any] | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError:
        return None
