"""Where text without spaces can be cut: Chinese and Japanese, and the scripts of South-East Asia."""

import re
import unicodedata

from .._text.words import UNSPACED_RANGES

# Thai, Lao and Tibetan; Myanmar; Khmer. Unicode leaves their line breaks to a dictionary, and we have none.
_SYLLABIC_RANGES = (0x0E00, 0x0FFF), (0x1000, 0x109F), (0x1780, 0x17FF)
SYLLABIC = re.compile("[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in _SYLLABIC_RANGES) + "]")
_SPACELESS = "[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in _SYLLABIC_RANGES + UNSPACED_RANGES) + "]"

# Thai and Lao count these vowels as letters. The first are written before their consonant, and the others after it.
_LEADING = "\u0e40\u0e41\u0e42\u0e43\u0e44\u0ec0\u0ec1\u0ec2\u0ec3\u0ec4"
_FOLLOWING = "\u0e30\u0e32\u0e33\u0e45\u0eb0\u0eb2\u0eb3\u0ebd"
_GLIDES = "\u0e23\u0e25\u0e27\u0e2d\u0ea5\u0ea7\u0ead"  # r, l, w and o, which may go on from the consonant before
_SILENT = "\u0e2b\u0e2d\u0eab"  # h and o, which may only set the tone of the consonant after them
_STACKERS = "\u1039\u17d2"  # they put the next consonant under this one
_KILLERS = "\u0e4c\u0ecc\u103a\u1039\u17cb\u17cd"  # a consonant with one of these ends its syllable
_TSHEG = "\u0f0b"  # Tibetan ends each syllable with it


def has_spaceless(text: str) -> bool:
    return not text.isascii() and bool(re.search(_SPACELESS, text))


def may_cut(text: str, at: int) -> bool:
    """Whether a letter starts at `at` that stands by itself, and not as part of the one before."""
    before, letter = text[at - 1], text[at]
    category = unicodedata.category(letter)
    if category[0] == "M" or category in ("Lm", "Cf") or "LETTER SMALL" in unicodedata.name(letter, ""):
        return False
    return letter not in _FOLLOWING + _TSHEG and before not in _LEADING + _STACKERS + "\u200d"


def starts_syllable(text: str, at: int) -> bool:
    """Whether the spelling leaves no doubt that a syllable starts at `at`. Many start where it does leave some."""
    if not may_cut(text, at):
        return False
    before, letter = text[at - 1], text[at]
    if not (SYLLABIC.match(before) and SYLLABIC.match(letter)):
        return has_spaceless(before + letter) and letter.isalnum()
    if letter in _LEADING or before == _TSHEG:
        return True
    end = at + 1
    while end < min(len(text), at + 6) and not may_cut(text, end):
        end += 1
    vowels = re.sub("\u17d2.", "", text[at + 1 : end])  # Khmer also stacks the consonants that end a syllable
    if not vowels or any(each in _KILLERS for each in vowels) or "\u0f00" <= letter <= "\u0fff":
        return False
    is_bare = unicodedata.category(before) == "Lo" and before not in _FOLLOWING
    shares_a_vowel = at > 1 and text[at - 2] in _LEADING
    return not (is_bare and (letter in _GLIDES or before in _SILENT or shares_a_vowel))


def width_of(text: str) -> int:
    """In columns on a screen."""
    if text.isascii():
        return len(text)
    shown = (
        each for each in unicodedata.normalize("NFC", text) if unicodedata.category(each) not in ("Mn", "Me", "Cf")
    )
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in shown)
