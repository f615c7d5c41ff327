"""The name under which pickles know `_text.vocabulary`."""

import sys

from ._text import vocabulary

vocabulary.Vocabulary.__module__ = __name__
sys.modules[__name__] = vocabulary
