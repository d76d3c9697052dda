"""A lead agent splits work among parallel subagents, each on a live card."""

TYPE_CHECKING = False  # child processes import this package, and even `typing` would delay them
if TYPE_CHECKING:
    from leadhand.library import Event, Leadhand, Result, RunFailed

__all__ = ["Event", "Leadhand", "Result", "RunFailed"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'leadhand' has no attribute {name!r}")
    from leadhand import library

    return getattr(library, name)
