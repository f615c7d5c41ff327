"""A picture of a text's doubtful labels, in rows that read like lines of text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .._decoding.edits import EditScores
from .._transcripts.records import DOUBTFUL_BELOW
from .._transcripts.syllables import width_of
from .._vocabulary import Vocabulary, check_vocabulary, table_of
from ._alignment import DOUBTFUL_COLOUR

_ROW_WIDTH = 100  # in letters
_MOST_ROWS = 40
_SURE, _WRONG, _MISSING = "#9ecae1", "#fcae91", "#bcbddc"
_TIE = 1e-6  # a double letter gives one text from two places, whose scores differ by roundings
_NOTHING = "\N{EMPTY SET}"


class _Edit(NamedTuple):
    place: int  # 2i for the gap before label i, and 2i + 1 for that label
    label: int
    score: float


class _Cell(NamedTuple):
    """A label of the text, or the place of a missing one."""

    text: str
    confidence: float
    colour: str
    advice: str = ""

    @property
    def width(self) -> int:
        return 1 + max(width_of(self.text), width_of(self.advice), 1)  # a token may be only an accent


def plot_edits(
    edits: EditScores, *, vocabulary: Vocabulary | None = None, start: int = 0, end: int | None = None,
    ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """Draw a text with a bar for each label's confidence, and the likeliest edit wherever that is below 0.5.

    A doubtful label has its likeliest replacement above it, or a crossed circle if that is to delete it. A missing
    label gets a place of its own. An edit is drawn only if it is likelier than the text itself and than its
    neighbours' edits.

    Parameters
    ----------
    edits : :class:`~ctcfast.EditScores`
        The result of :func:`~ctcfast.edit_scores`.
    vocabulary : :class:`~ctcfast.Vocabulary`, optional
        With a vocabulary the labels are drawn as their tokens, and without it as numbers.
    start, end : int, optional
        The labels to draw, as in a slice. By default all are drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the vocabulary doesn't fit the scores, or if the labels would take more than 40 rows, which hold about 2,000
        letters.
    TypeError
        If `edits` isn't an :class:`~ctcfast.EditScores`.

    Examples
    --------
    >>> import numpy as np, ctcfast.plot
    >>> logits, vocabulary = 9 * np.eye(4)[[0, 1, 1, 0, 2]], ctcfast.Vocabulary("_hio")
    >>> edits = ctcfast.edit_scores(logits, vocabulary.encode("ho"))
    >>> ctcfast.plot.plot_edits(edits, vocabulary=vocabulary).figure.savefig("edits.png")
    """
    if not isinstance(edits, EditScores):
        raise TypeError(f"edits must be the EditScores of one item, got a {type(edits).__name__}")
    check_vocabulary(vocabulary, optional=True)
    if vocabulary is not None:
        table_of(vocabulary).check_classes(edits.insertions.shape[1])
        if vocabulary.blank != edits.blank:
            raise ValueError(f"the vocabulary's blank is class {vocabulary.blank}, but the scores' is {edits.blank}")
    rows = _wrapped(_cells(edits, vocabulary, range(len(edits.target))[start:end]))

    if ax is None:
        ax = pyplot.subplots(figsize=(12, 0.6 + 0.85 * len(rows)), layout="constrained")[1]
    for number, row in enumerate(rows):
        _draw_row(ax, row, base=-number)
    ax.set(xlim=(0, _ROW_WIDTH), ylim=(0.7 - len(rows), 0.7))
    ax.set_axis_off()
    keys = {"confidence": _SURE, "doubtful": _WRONG, "likely missing": _MISSING}
    handles = [Patch(color=colour, label=label) for label, colour in keys.items()]
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(0, 0), ncols=3, frameon=False, fontsize=9)
    return ax


def _cells(edits: EditScores, vocabulary: Vocabulary | None, positions: range) -> Iterator[_Cell]:
    def name(label: int) -> str:
        if label == edits.blank:
            return _NOTHING
        return str(label) if vocabulary is None else vocabulary[label].replace(" ", "\N{OPEN BOX}")

    advice = {edit.place: name(edit.label) for edit in _best_edits(edits)}
    for place in range(2 * positions.start, 2 * positions.stop + 1):
        at, is_label = divmod(place, 2)
        if is_label:
            colour = _WRONG if edits.confidence[at] < DOUBTFUL_BELOW else _SURE
            yield _Cell(name(int(edits.target[at])), edits.confidence[at], colour, advice.get(place, ""))
        elif place in advice:
            yield _Cell("", edits.gap_confidence[at], _MISSING, advice[place])


def _best_edits(edits: EditScores) -> Iterator[_Edit]:
    """One fault casts doubt on its neighbours too. So an edit has to beat those up to a label away, or come first."""
    confidences = np.insert(edits.gap_confidence, np.arange(1, len(edits.target) + 1), edits.confidence)
    found = {}
    for place in np.flatnonzero(confidences < DOUBTFUL_BELOW).tolist():
        at, is_label = divmod(place, 2)
        scores = (edits.substitutions if is_label else edits.insertions)[at]
        if scores.max() > edits.score:
            found[place] = _Edit(place, int(scores.argmax()), scores.max())
    for place, edit in found.items():
        rivals = [found[near] for near in range(place - 2, place + 3) if near in found]
        best = max(rival.score for rival in rivals)
        if edit is next(rival for rival in rivals if rival.score > best - _TIE):
            yield edit


def _wrapped(cells: Iterator[_Cell]) -> list[list[_Cell]]:
    rows: list[list[_Cell]] = [[]]
    used = 0
    for cell in cells:
        if used and used + cell.width > _ROW_WIDTH:
            rows.append([])
            used = 0
        if len(rows) > _MOST_ROWS:
            raise ValueError(f"the labels would take more than {_MOST_ROWS} rows: choose some with start and end")
        rows[-1].append(cell)
        used += cell.width
    return rows


def _draw_row(ax: Axes, row: list[_Cell], base: float) -> None:
    """The bars stand on `base`. The text is below them, and the advice above."""
    widths = np.array([cell.width for cell in row])
    middles, colours, height = widths.cumsum() - widths / 2, [cell.colour for cell in row], 0.35
    ax.bar(middles, height, widths - 0.3, base, color=colours, alpha=0.35)
    ax.bar(middles, [height * cell.confidence for cell in row], widths - 0.3, base, color=colours)
    for middle, cell in zip(middles, row, strict=True):
        colour = "black" if cell.colour == _SURE else DOUBTFUL_COLOUR
        ax.text(middle, base - 0.05, cell.text, ha="center", va="top", size=11, color=colour, parse_math=False)
        if cell.advice:
            ax.text(middle, base + height + 0.05, cell.advice, ha="center", size=11, weight="bold", parse_math=False)
