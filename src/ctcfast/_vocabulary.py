"""Pickles name this module as the home of `Vocabulary`."""

from ._text.vocabulary import Vocabulary

Vocabulary.__module__ = __name__
