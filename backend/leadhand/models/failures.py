"""What went wrong with a model call, and whether to try again."""

import email.utils
import random
import re
import time
from collections.abc import Mapping

from langchain_core.exceptions import ContextOverflowError, ModelError

from leadhand.text import clip, well_formed

LONGEST_WAIT_SECONDS = 300
_OVERFLOW = re.compile(
    r"context.{0,12}(length|size|window)|prompt is too long|range of input length|input token count", re.IGNORECASE
)


class ProviderError(ModelError):
    def __init__(self, message: str, retryable: bool = False, retry_after: float = 0) -> None:
        super().__init__(clip(well_formed(message), 600))
        self.is_retryable = retryable and retry_after <= LONGEST_WAIT_SECONDS
        self.retry_after = retry_after

    def wait_before_retry(self, failures: int) -> float:
        """Jitter keeps subagents that failed together from coming back together."""
        return self.retry_after + float(min(30, 2 ** (failures - 1))) * random.uniform(0.25, 0.75)


class Overflow(ProviderError, ContextOverflowError):
    pass


class RolesMustAlternate(ProviderError):
    pass


def refusal(status: int, detail: str, headers: Mapping[str, str]) -> ProviderError:
    message = f"The model's server answered {status}: {detail}"
    if status != 429 and _OVERFLOW.search(detail):
        return Overflow(message)
    if re.search(r"must alternate|successive user", detail):
        return RolesMustAlternate(message)
    if status == 401:
        return ProviderError(f"{message} Check the provider's API key.")
    transient = (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in detail
    return ProviderError(message, transient, _retry_after(headers.get("retry-after", "")))


def _retry_after(value: str) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    date = email.utils.parsedate_tz(value)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else 0
