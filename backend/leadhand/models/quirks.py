"""What a refusal teaches about how a model's requests must be put. `Request.quirks` holds these names."""

import re

from leadhand.models.failures import Overflow, ProviderError, QuotaSpent
from leadhand.models.request import Request

FOR_ONE_CALL = frozenset({"uncapped"})
_TOLD = {
    "alternating": r"must alternate|successive user",
    "no_user_after_tool": r"role 'user' after role 'tool'",
    "reasoning_required": r"reasoning_content.{0,40}must be passed back|Missing .?reasoning_content",
    "signature_required": r"missing a .?thought_signature",
    "no_stream_options": r"stream_options",
    "max_completion_tokens": r"Use 'max_completion_tokens'",
    "no_thoughts": r"adaptive thinking|thinking\.(type|display)|include_thoughts",
    "no_cache_markers": r"cache_control.{0,40}not (permitted|supported)",
}
_BAD_SIGNATURE = re.compile(r"(invalid|corrupted).{0,12}signature", re.IGNORECASE)
_BAD_SCHEMA = re.compile(r"schema|function_declarations|\btools[.\[]\d", re.IGNORECASE)
_TOOL_NUMBER = re.compile(r"(?:function_declarations\[|tools[.\[](?!\d+\]\.function_declarations))(\d+)")
_BLIND = re.compile(
    r"(not|n't) (support|accept)\w* (image|vision|multi)|support image input|image input is not|not a multi-?modal"
    r"|only supported by certain models|unknown variant .image_url|text-only",
    re.IGNORECASE,
)


def quirks_shown_by(error: ProviderError, request: Request, may_be_blind: bool) -> set[str]:
    """New quirks that might explain the error. Only a reply to the changed request proves them."""
    said = str(error)
    if isinstance(error, QuotaSpent) or error.status in (0, 401, 429):
        return set()
    found = {quirk for quirk, pattern in _TOLD.items() if re.search(pattern, said)} - request.quirks
    if found:
        return found
    if request.max_output_tokens and (isinstance(error, Overflow) or "max_tokens" in said):
        return {"uncapped"}  # the window is smaller than assumed, and the server knows what room is left
    if _BAD_SIGNATURE.search(said):
        found = {f"refused:{reply_id}" for reply_id in request.signed}
    elif request.images and may_be_blind and _BLIND.search(said):
        found = {"blind"}
    elif _BAD_SCHEMA.search(said):
        found = _remedies_for_tools(said, request)
    elif not isinstance(error, Overflow) and (not error.is_retryable or "image" in said.lower()):
        found = {f"refused:{call_id}" for call_id in request.images}
    return found - request.quirks


def _remedies_for_tools(said: str, request: Request) -> set[str]:
    """The tool that the server blames is simplified, and then left out. If it blames none, all are simplified."""
    names = [tool["function"]["name"] for tool in request.tools]
    numbered = [names[int(number)] for number in _TOOL_NUMBER.findall(said) if int(number) < len(names)]
    blamed = [name for name in names if f"function '{name}'" in said] or numbered
    simplified = {f"plain:{name}" for name in blamed or names} - request.quirks
    return simplified or {f"dropped:{name}" for name in blamed}
