"""A model that runs on this machine, so that no API key is needed.

Downloading, converting and serving all happen in a child process. That keeps this import cheap, lets a download be
stopped at any moment, and means that a crash in native code costs one request and not the app.
"""

from leadhand.models.local.catalog import default_source
from leadhand.models.local.model import LocalModel
from leadhand.models.local.process import Endpoint
from leadhand.models.local.source import LocalModelError

__all__ = ["Endpoint", "LocalModel", "LocalModelError", "default_source"]
