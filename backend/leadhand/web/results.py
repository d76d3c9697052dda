"""What the web gives back."""

from dataclasses import dataclass, field

from leadhand.errors import LeadhandError


class WebError(LeadhandError):
    """A site or a search service gave no usable answer."""


class AddressRefused(WebError):
    """The address is neither public nor allowed by `private_hosts`."""


@dataclass(frozen=True)
class Page:
    url: str
    data: bytes = field(repr=False)
    media_type: str
    name: str


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


@dataclass
class Visits:
    reached: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
