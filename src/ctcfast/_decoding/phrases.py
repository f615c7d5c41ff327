"""Lists of words and phrases, and hotwords."""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import TypeAlias

from .._text.letters import Letters
from .._text.tokens import BYTE_ORDER_MARK, nfc, read_strings
from . import _parts
from .characters import JOINERS, Characters, Kind
from .forms import Forms
from .numbers import read_weight

GivenHotwords: TypeAlias = Iterable[str] | Mapping[str, float]
Hotwords: TypeAlias = tuple[str, ...] | dict[str, float]


def read_phrases(given: Iterable[str], name: str) -> tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of words or phrases, such as a file's lines, got {given!r}")
    return tuple(filter(None, map(tidy, read_strings(given, name))))


def tidy(phrase: str) -> str:
    """Phrases often come from the lines of a file, with a byte order mark and line ends."""
    return " ".join(phrase.removeprefix(BYTE_ORDER_MARK).split())


def read_hotwords(given: GivenHotwords | None) -> Hotwords:
    if not isinstance(given, Mapping):
        return () if given is None else read_phrases(given, "hotwords")
    phrases = zip(map(tidy, read_strings(given, "hotwords")), given.values(), strict=True)
    return {
        phrase: read_weight(weight, f"the weight of the hotword {phrase!r}") for phrase, weight in phrases if phrase
    }


def build_hotwords(
    hotwords: Hotwords, default_weight: float, letters: Letters, characters: Characters, lexicon: Iterable[str] | None
) -> _parts.Hotwords | None:
    """`lexicon` has the words, if they have pronunciations."""
    if not hotwords:
        return None
    forms_of = _as_spelt(letters) if lexicon is None else _as_listed(lexicon)
    ranked = []
    for hotword in hotwords:
        weight = hotwords[hotword] if isinstance(hotwords, dict) else default_weight
        for form, rank in forms_of(hotword).items():
            variants = {form, *(form.replace(JOINERS[joiner], joiner) for joiner in characters.joiners)}
            ranked += [(rank, variant, weight) for variant in variants]
    # Where two have a form in common, it has the weight of the one that was typed so.
    weights = {_with_edges(form, characters, letters): weight for _, form, weight in sorted(ranked, reverse=True)}
    return _parts.Hotwords(weights)


def _as_spelt(letters: Letters) -> Callable[[str], dict[str, int]]:
    forms = Forms(letters)

    def forms_of(hotword: str) -> dict[str, int]:
        try:
            return forms.of(hotword) or dict.fromkeys(letters.exact_spellings(forms.in_case(hotword)[0]), 0)
        except ValueError as error:
            raise ValueError(f"the vocabulary can't spell the hotword {hotword!r}: {error}") from None

    return forms_of


def _as_listed(lexicon: Iterable[str]) -> Callable[[str], dict[str, int]]:
    words = " ".join(lexicon).split()
    listed = {word.casefold(): word for word in reversed(words)} | {word: word for word in words}

    def forms_of(hotword: str) -> dict[str, int]:
        try:
            return {" ".join(listed.get(word) or listed[word.casefold()] for word in nfc(hotword).split()): 0}
        except KeyError as error:
            raise ValueError(f"the lexicon has no word {error} for the hotword {hotword!r}") from None

    return forms_of


def _with_edges(form: str, characters: Characters, letters: Letters) -> str:
    """As `Scorer::match` sees it. Where there are gaps, a hotword is whole words."""
    marked, last = form[0], characters.kind_of(form[0])
    for previous, character in pairwise(form):
        kind = characters.kind_of(character)
        is_edge = kind > Kind.MODIFIER or (kind == Kind.LETTER and last > Kind.MODIFIER)
        marked += " " * (is_edge and previous != " ") + character
        last = last if kind == Kind.MODIFIER else kind
    return f" {marked} " if letters.has_gaps else marked
