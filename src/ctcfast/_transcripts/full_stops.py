"""Whether a full stop ends a sentence, or only an abbreviation or an ordinal. No list of words could say in every
language, so this goes by the word's shape and the pause that was heard."""

import re
import unicodedata

PAUSE = 0.25  # seconds between two words' spikes that are a pause in any but slow speech
USUAL_GAPS = 2.5  # in slow speech, a pause is so many times as long as the usual gap

_VOWELS = frozenset(
    "aeiouy\u00e6\u00f8\u0153\u0131\u0259"  # Latin
    "\u03b1\u03b5\u03b7\u03b9\u03bf\u03c5\u03c9"  # Greek
    "\u0430\u0435\u0438\u043e\u0443\u044a\u044b\u044d\u044e\u044f\u0454\u0456"  # Cyrillic
)
_AFTER_CYRILLIC = "\u0530"
_DOTTED = re.compile(r"\W*(?:[^\W\d]{1,2}\.)+[^\W\d]{1,2}\W*")  # as U.S., a.m. and Ph.D.
_INITIALS = re.compile(r"(?:[^\W\d]\.){2}\W*")
_ORDINAL = re.compile(r"\W*(?:\d{1,3}|[IVX]{2,5})\.")


def letters_in(word: str) -> str:
    return "".join(filter(str.isalpha, word))


def looks_abbreviated(word: str) -> bool:
    """Whether it has dots inside, or is in one of the alphabets above but has no vowel."""
    letters = unicodedata.normalize("NFD", letters_in(word).lower())
    return bool(_DOTTED.fullmatch(word) or (letters and max(letters) < _AFTER_CYRILLIC and _VOWELS.isdisjoint(letters)))


def are_initials(word: str, following: str) -> bool:
    """Whether they are two parts of one abbreviation, as in "z. B."."""
    return len(word) == 2 and bool(_INITIALS.fullmatch(word + following))


def is_title(word: str) -> bool:
    """Whether it looks like "Mr.", "J." or "U.S.", which seldom end a sentence."""
    letters = letters_in(word)
    if not letters[:1].isupper() or any(map(str.isdigit, word)):
        return False
    if letters.isupper():
        return (len(letters) == 1 and letters != "I") or bool(_DOTTED.fullmatch(word))
    return looks_abbreviated(word)


def shortest_pause(gaps: list[float]) -> float:
    """For a speaker who leaves these gaps between words, in seconds."""
    return max(PAUSE, USUAL_GAPS * sorted(gaps)[len(gaps) // 4]) if len(gaps) > 4 else PAUSE


def goes_on(word: str, following: str, pauses: float | None, is_abbreviation: bool) -> bool:
    """Whether the sentence goes on after `word`. The gap there is measured in `shortest_pause`, if it was heard."""
    if pauses is None:
        return is_title(word)
    if is_title(word):
        return pauses < 2
    return pauses < 1 and (is_abbreviation or looks_abbreviated(word) or following[0].isdigit() or is_ordinal(word))


def is_ordinal(word: str) -> bool:
    return bool(_ORDINAL.fullmatch(word))
