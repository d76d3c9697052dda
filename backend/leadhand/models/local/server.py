"""Starts llama.cpp's Chat Completions server, for this app alone."""

from pathlib import Path
from typing import Any

import xllamacpp

from leadhand.models.local.catalog import this_machine
from leadhand.models.local.source import LocalModelError, Source

_SLOTS = 3  # requests that stream side by side; more wait their turn
_MOST_THREADS = 8  # past this, memory bandwidth is the limit and more threads only contend
_ERRORS_ONLY = 1
_SMOLLM3_TEMPLATE = Path(__file__).with_name("smollm3.jinja")


def start_server(source: Source, context_tokens: int, api_key: str) -> Any:
    """Returns once the model is loaded. It serves for as long as the result is kept."""
    params = xllamacpp.CommonParams()
    params.model.path = str(source.path)
    params.model_alias = {source.name}
    params.chat_template = _chat_template(source.name)
    params.verbosity = _ERRORS_ONLY
    # Weights are rearranged for the CPU as they load, so a mapped file would be in memory twice.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE

    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_keys = [api_key]
    params.cors_origins, params.cors_credentials = "", False
    params.ui = params.endpoint_slots = False

    # Each slot owns a whole window. In a shared pool, one long request makes its neighbours fail.
    params.n_parallel, params.n_ctx, params.kv_unified = _SLOTS, _SLOTS * context_tokens, False
    params.cache_ram_mib = 512
    # A closed connection is noticed between batches, and on a small CPU a large batch takes a minute.
    params.n_batch = params.n_ubatch = 128
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(this_machine().cores, _MOST_THREADS)
    try:
        return xllamacpp.Server(params)
    except RuntimeError as error:
        raise LocalModelError(f"{source.path} could not be loaded as a model.") from error


def _chat_template(name: str) -> str:
    """Empty means the file's own. SmolLM3's adds the date, so answers would change from day to day."""
    return _SMOLLM3_TEMPLATE.read_text("utf-8") if "smollm3" in name.lower() else ""
