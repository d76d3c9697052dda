"""What each search service is asked, and how its answer is read."""

import html
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from leadhand.web.results import Hit, WebError

HITS = 8


@dataclass(frozen=True)
class Engine:
    name: str
    url_variable: str
    default_url: str
    path: str
    request: Callable[[str, str], dict[str, Any]]
    read: Callable[[bytes], list[Hit]]
    seconds_apart: float = 0.05
    method: str = "GET"
    key_variable: str = ""
    advice: Mapping[int, str] = field(default_factory=dict)


def _read_tavily(body: bytes) -> list[Hit]:
    return [Hit(r.get("title") or "", r["url"], r.get("content") or "") for r in json.loads(body)["results"]]


def _read_brave(body: bytes) -> list[Hit]:
    answer = json.loads(body)
    if answer["type"] != "search":
        raise ValueError("not a search")
    results = (answer.get("web") or {}).get("results", [])  # `web` is left out when nothing is found
    return [Hit(_unmarked(r["title"]), r["url"], _unmarked(r.get("description") or "")) for r in results]


def _read_searxng(body: bytes) -> list[Hit]:
    answer = json.loads(body)
    if not answer["results"] and (failed := answer.get("unresponsive_engines")):
        raise WebError(f"SearXNG's engines failed: {', '.join(f'{name} ({why})' for name, why in failed)}.")
    return [Hit(r.get("title") or "", r.get("url") or "", r.get("content") or "") for r in answer["results"]]


def _read_duckduckgo(body: bytes) -> list[Hit]:
    import turbohtml

    page, hits = turbohtml.parse(body.decode(errors="replace")), []
    for result in page.select(".result:not(.result--ad):not(.result--no-result)"):
        if (link := result.select_one("a.result__a")) is not None:
            url, snippet = link.attr("href") or "", result.select_one(".result__snippet")
            if "duckduckgo.com/l/?" in url:
                url = parse_qs(urlsplit(url).query)["uddg"][0]
            hits.append(Hit(link.text, url, "" if snippet is None else snippet.text))
    if not hits and not page.select(".no-results, .result--no-result"):
        raise WebError("DuckDuckGo sent a captcha, or another page that is not a list of results.")
    return hits


def _read_wikipedia(body: bytes) -> list[Hit]:
    def address(title: str) -> str:
        return "https://en.wikipedia.org/wiki/" + quote(title.replace(" ", "_"), "/:(),")

    return [Hit(r["title"], address(r["title"]), _unmarked(r["snippet"])) for r in json.loads(body)["query"]["search"]]


def _unmarked(text: str) -> str:
    return html.unescape(re.sub(r"</?(strong|span)\b[^<>]*>", "", text))


def _without_bangs(query: str) -> str:
    """A word such as !important would send the query to another site."""
    return re.sub(r"(?<!\S)!\S+", r"'\g<0>'", query)


TAVILY = Engine(
    name="Tavily",
    url_variable="TAVILY_BASE_URL",
    default_url="https://api.tavily.com",
    method="POST",
    path="search",
    request=lambda query, key: {
        "json": {"query": query, "max_results": HITS},
        "headers": {"Authorization": f"Bearer {key}"},
    },
    read=_read_tavily,
    key_variable="TAVILY_API_KEY",
    advice={401: "Check TAVILY_API_KEY.", 432: "The plan is used up.", 433: "The spending limit is reached."},
)
BRAVE = Engine(
    name="Brave",
    url_variable="BRAVE_BASE_URL",
    default_url="https://api.search.brave.com",
    path="res/v1/web/search",
    request=lambda query, key: {
        "params": {"q": query, "count": HITS, "text_decorations": "false", "result_filter": "web"},
        "headers": {"X-Subscription-Token": key, "Accept": "application/json"},
    },
    read=_read_brave,
    key_variable="BRAVE_API_KEY",
    advice={
        401: "Check BRAVE_API_KEY.",
        402: "The plan is used up.",
        422: "Check BRAVE_API_KEY, or shorten the query.",
    },
)
SEARXNG = Engine(
    name="SearXNG",
    url_variable="SEARXNG_URL",
    default_url="",
    path="search",
    request=lambda query, key: {"params": {"q": _without_bangs(query), "format": "json"}},
    read=_read_searxng,
    seconds_apart=0.25,
    advice={403: "Its JSON format is off by default: add json to search.formats in its settings.yml."},
)
DUCKDUCKGO = Engine(
    name="DuckDuckGo",
    url_variable="DUCKDUCKGO_BASE_URL",
    default_url="https://html.duckduckgo.com",
    method="POST",
    path="html/",
    request=lambda query, key: {"data": {"q": _without_bangs(query), "b": "", "kl": "wt-wt"}},
    read=_read_duckduckgo,
    seconds_apart=1,
    advice=dict.fromkeys((202, 403, 418), "It is blocking automated searches."),
)
WIKIPEDIA = Engine(
    name="Wikipedia",
    url_variable="WIKIPEDIA_BASE_URL",
    default_url="https://en.wikipedia.org",
    path="w/api.php",
    request=lambda query, key: {
        "params": {"action": "query", "list": "search", "srsearch": query, "srlimit": HITS, "format": "json"}
    },
    read=_read_wikipedia,
    seconds_apart=0.2,
)
