"""The page's languages, and their gettext catalogues."""

import functools
import gettext
import io

import polib
from starlette.requests import Request

from leadhand.gateway.frontend import FRONTEND

LANGUAGES = {"en": "English", "zh-Hans": "简体中文"}


def language_of(request: Request) -> str:
    """The one chosen in the settings, or else the first that the browser asks for and we have."""
    asked = [request.cookies.get("language", ""), *request.headers.get("accept-language", "").split(",")]
    return next((ours for each in asked for ours in LANGUAGES if each.strip().lower().startswith(ours[:2])), "en")


@functools.cache
def translations(language: str) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()
    catalogue = FRONTEND / "locales" / language.replace("-", "_") / "LC_MESSAGES" / "messages.po"
    return gettext.GNUTranslations(io.BytesIO(polib.pofile(catalogue, encoding="utf-8").to_binary()))
