from collections.abc import Callable

from .._arguments.views import Batch
from ._parts import Settings
from .hypothesis import Result, Stretch

class Beam:
    def __init__(self, settings: Settings, wanted: int) -> None: ...

class Search:
    threads: int

    def __init__(self, settings: Settings, batch: Batch, use_softmax: bool, wanted: int = 1) -> None: ...
    @property
    def frames_done(self) -> int: ...
    def resume(self, stream: Beam, unfinished: bool) -> None: ...
    def run(
        self, num_threads: int | None = None, meanwhile: Callable[[], object] | None = None
    ) -> list[tuple[Stretch, list[Result]]]: ...
