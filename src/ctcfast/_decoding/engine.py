"""A decoder's compiled search, with the checks on what goes into it and comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._arguments.batch import on_host
from .._arguments.views import Batch
from .._extras import needs_extra
from .._text.letters import Letters
from .._vocabulary import Vocabulary, without_lacking_gap
from . import _parts, _search
from .hypothesis import Hypothesis, Result, Stretch
from .numbers import MAX_WIDTH


@dataclass(frozen=True)
class Engine:
    letters: Letters
    settings: _parts.Settings
    min_frames: int  # that a match of the constraint takes
    kind: type[Hypothesis]
    build_for: Callable[[Vocabulary], "Engine"]  # one with the same options
    _others: dict[int, "Engine"] = field(default_factory=dict)

    def for_classes(self, classes: int) -> "Engine":
        """Itself, unless logits with so many classes lack the vocabulary's gap."""
        if classes not in self._others:
            vocabulary = without_lacking_gap(self.letters.vocabulary, classes)
            if vocabulary is self.letters.vocabulary:
                return self
            self._others[classes] = self.build_for(vocabulary)
        return self._others[classes]

    def admit(self, batch: Batch) -> Batch:
        """The batch on the host, if it has the vocabulary's classes."""
        self.letters.check_classes(batch)
        return on_host(batch)

    def wanted(self, count: int) -> int:
        """How many results to ask of the search. It tells apart two normal forms of a text, which `_distinct` joins."""
        return MAX_WIDTH if self.letters.has_two_forms else count

    def check_length(self, frames: int, name: str) -> None:
        if frames < self.min_frames:
            raise ValueError(
                f"{name} has {frames} frames, but the shortest match of the pattern needs {self.min_frames}"
            )

    def search(
        self, batch: Batch, wanted: int, use_softmax: bool, num_threads: int | None, progress: bool = False
    ) -> list[list[Hypothesis]]:
        """Up to `wanted` hypotheses for each item of an admitted batch."""
        if batch.size and self.min_frames:
            self.check_length(int(batch.frames.min()), f"item {batch.frames.argmin()}")
        search = _search.Search(self.settings, batch, use_softmax, self.wanted(wanted))
        if progress:
            with needs_extra("decoding", "progress=True"):
                from tqdm.auto import tqdm
            with tqdm(total=int(batch.frames.sum()), desc="decoding", unit="frame", unit_scale=True) as bar:
                outcomes = search.run(num_threads, lambda: bar.update(search.frames_done - bar.n))
                bar.update(search.frames_done - bar.n)
        else:
            outcomes = search.run(num_threads)
        kind, vocabulary = self.kind, self.letters.vocabulary
        return [
            [kind(vocabulary, settled, results[0])]
            if len(results) == 1
            else self.hypotheses(settled, results, f"item {item}")[:wanted]
            for item, (settled, results) in enumerate(outcomes)
        ]

    def hypotheses(self, settled: Stretch, results: list[Result], name: str) -> list[Hypothesis]:
        if not results:
            raise ValueError(
                f"the search found no path through {name} that matches and avoids its scores of -inf; "
                "if they are logs of probabilities that were rounded to 0, take the log of np.maximum(p, 1e-30)"
            )
        hypotheses = [self.kind(self.letters.vocabulary, settled, result) for result in results]
        return hypotheses if len(hypotheses) == 1 else _distinct(hypotheses)


def _distinct(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """Of two normal forms of one text, the better takes the other's paths."""
    by_text: dict[str, Hypothesis] = {}
    for hypothesis in hypotheses:
        first = by_text.setdefault(hypothesis.text, hypothesis)
        if first is not hypothesis:
            gain = float(np.logaddexp(0, hypothesis.acoustic_score - first.acoustic_score))
            first.acoustic_score += gain
            first.score += gain
    return sorted(by_text.values(), key=lambda hypothesis: -hypothesis.score)
