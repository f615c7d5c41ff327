"""Pickles that ctcfast 0.1.0 wrote look for `Vocabulary` here."""

from ._text.vocabulary import Vocabulary as Vocabulary
