"""A picture of an alignment."""

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._alignment import Alignment, Word, read_frame_seconds
from .._arguments.arrays import as_numpy, to_host
from .._loss import log_softmax
from .._transcripts.records import DOUBTFUL_BELOW
from .._vocabulary import Vocabulary, table_of

DOUBTFUL_COLOUR = "#c51b1b"
_PATH_COLOUR = "#d95f02"
_WORD_LINES = 3  # neighbouring words take turns, so that long ones don't collide


def plot_alignment(
    logits: ArrayLike,
    alignment: Alignment,
    *,
    vocabulary: Vocabulary | None = None,
    frame_seconds: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw an alignment: the probability over time of each class on the path, the path itself, and the words.

    Parameters
    ----------
    logits : array-like
        The (T, V) logits of the item that was aligned, with or without its padding.
    alignment : :class:`~ctcfast.Alignment`
        That item's alignment.
    vocabulary : :class:`~ctcfast.Vocabulary`, optional
        With a vocabulary, the rows are named by their tokens, and the words are drawn with their confidence.
    frame_seconds : float, optional
        The time from one frame to the next. With it the axis is in seconds, and without it in frames.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the logits don't fit the alignment, or if the alignment has no frames.
    TypeError
        If `alignment` isn't one item's alignment, as when it is a batch's list.

    Examples
    --------
    >>> import numpy as np, ctcfast.plot
    >>> logits, vocabulary = 9 * np.eye(3)[[0, 1, 1, 0, 2]], ctcfast.Vocabulary("_hi")
    >>> alignment = ctcfast.forced_align(logits, vocabulary.encode("hi"))
    >>> ax = ctcfast.plot.plot_alignment(logits, alignment, vocabulary=vocabulary, frame_seconds=0.02)
    >>> ax.figure.savefig("alignment.png")
    """
    if not isinstance(alignment, Alignment):
        raise TypeError(f"alignment must be one item's Alignment, got a {type(alignment).__name__}")
    scale, path = read_frame_seconds(frame_seconds), alignment.path
    words = [] if vocabulary is None else alignment.words(vocabulary, frame_seconds)
    classes = np.r_[alignment._blank, np.unique(alignment.tokens.label)]
    logits = as_numpy(to_host(logits), "logits")
    if logits.ndim != 2 or len(logits) < len(path) or logits.shape[1] <= classes.max():
        raise ValueError(f"logits must be the (T, V) item that has these {len(path)} frames, got shape {logits.shape}")
    if not len(path):
        raise ValueError("the alignment has no frames to draw")
    probabilities = np.exp(log_softmax(logits[: len(path)])[:, classes].astype(float))

    if ax is None:
        ax = pyplot.subplots(figsize=(14, 2.2 + 0.17 * min(len(classes), 200)), layout="constrained")[1]
    rows, duration = len(classes), len(path) * scale
    extent = (0, duration, -0.5, rows - 0.5)
    image = ax.imshow(
        probabilities.T, "Blues", vmin=0, vmax=1, aspect="auto", origin="lower", extent=extent, interpolation="none"
    )
    ax.figure.colorbar(image, ax=ax, label="probability", pad=0.01, fraction=0.02)

    row_of_class = np.zeros(classes.max() + 1, int)
    row_of_class[classes] = np.arange(rows)
    # The path is drawn under each row, so that it hides none of the probabilities.
    frame_edges = np.arange(len(path) + 1) * scale
    ax.stairs(row_of_class[path] - 0.5, frame_edges, baseline=None, color=_PATH_COLOUR, lw=0.4, alpha=0.5)
    tokens = alignment.tokens
    starts, ends = tokens.start * scale, tokens.end * scale
    ax.hlines(row_of_class[tokens.label] - 0.5, starts, ends, _PATH_COLOUR, lw=2.5, label="best path")

    names = [str(label) if vocabulary is None else _name(label, vocabulary) for label in classes[1:]]
    ax.set_yticks(range(rows), ["blank", *names], fontsize=8, parse_math=False)
    ax.set(xlim=(0, duration), ylim=(-0.7, rows - 0.5), xlabel="frame" if frame_seconds is None else "seconds")
    ax.legend(loc="upper right", bbox_to_anchor=(1, -0.04), frameon=False, fontsize=8)
    _draw_words(ax, words)
    return ax


def _name(label: int, vocabulary: Vocabulary) -> str:
    """A class's text, or its token if it has no text by itself: a special token, or a part of a character."""
    text = vocabulary.decode([label])
    if text and "\ufffd" not in text:
        return text
    (piece,) = table_of(vocabulary).pieces_of([label])
    return "gap" if piece.decode(errors="replace").isspace() else vocabulary[label]


def _draw_words(ax: Axes, words: list[Word]) -> None:
    for index, word in enumerate(words):
        colour = DOUBTFUL_COLOUR if word.confidence < DOUBTFUL_BELOW else "black"
        ax.axvspan(word.start, word.end, color=colour, alpha=0.07, lw=0)
        ax.annotate(
            f"{word.text}\n{word.confidence:.2f}",
            xy=((word.start + word.end) / 2, 1), xycoords=ax.get_xaxis_transform(),
            xytext=(0, 5 + 22 * (index % _WORD_LINES)), textcoords="offset points",
            arrowprops={"arrowstyle": "-", "lw": 0.4, "color": "0.6"},
            ha="center", va="bottom", fontsize=8, color=colour, parse_math=False, annotation_clip=True,
        )  # fmt: skip
