"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, user: str) -> Iterator[None]:
    """Wraps the imports of an optional dependency."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{user} needs the extra {extra} ({error}): install ctcfast[{extra}]") from error
