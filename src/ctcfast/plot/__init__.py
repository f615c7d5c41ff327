"""Pictures of an alignment and of a transcript."""

from .._extras import needs_extra

with needs_extra("plot", __name__):
    from ._alignment import plot_alignment
    from ._transcript import plot_transcript

__all__ = ["plot_alignment", "plot_transcript"]
