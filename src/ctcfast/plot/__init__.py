"""Pictures of an alignment, of a transcript and of its doubtful labels."""

from .._extras import needs_extra

with needs_extra("plot", __name__):
    from ._alignment import plot_alignment
    from ._edits import plot_edits
    from ._transcript import plot_transcript

__all__ = ["plot_alignment", "plot_edits", "plot_transcript"]
