"""How a model writes. A vocabulary may hold capitals, digits and marks that its model never uses."""

import re
import unicodedata
from collections import Counter

from .._text.letters import Letters

_LETTERS = re.compile(r"[^\W\d_]+")


class Habits:
    """As the greedy text shows them. `characters` are the vocabulary's letters, and whatever else was heard."""

    def __init__(self, heard: str, letters: Letters) -> None:
        self.heard, used = heard, set(heard)
        writes_digits = any(character.isdigit() for character in used)
        self.characters = used | {
            character
            for character in letters.written
            if unicodedata.category(character)[0] in "LM" or (writes_digits and character.isdigit())
        }
        self.ends_with_gap = heard.endswith(" ")
        self._is_upper, self._is_lower = heard.isupper(), heard.islower()
        self._counts = Counter(_LETTERS.findall(heard))
        self._commonest: dict[str, str] = {word.upper(): word for word, _ in reversed(self._counts.most_common())}

    def recase(self, word: str) -> str:
        return _LETTERS.sub(lambda match: self._recase(match[0]), word)

    def _recase(self, typed: str) -> str:
        if typed in self._counts:
            return typed
        if typed.upper() in self._commonest:
            return self._commonest[typed.upper()]
        if self._is_upper:
            return typed.upper()
        return typed.lower() if self._is_lower or typed.isupper() else typed
