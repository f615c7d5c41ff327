import numpy as np
import pytest
from texts import saying

from ctcfast import Vocabulary, edit_scores

pyplot = pytest.importorskip("matplotlib.pyplot")
plot_edits = pytest.importorskip("ctcfast.plot").plot_edits
LETTERS = Vocabulary("_ $abcdefgh")


@pytest.fixture(autouse=True)
def without_figures_left():
    yield
    pyplot.close("all")


def edits_of(heard, text):
    return edit_scores(saying("_".join(heard), LETTERS), LETTERS.encode(text))


def columns(ax):
    """Each place's texts, from the bottom."""
    places = sorted({text.get_position()[0] for text in ax.texts})
    return ["/".join(text.get_text() for text in ax.texts if text.get_position()[0] == x) for x in places]


def test_each_kind_of_fault_gets_its_advice(tmp_path):
    edits = edits_of("ab$de fgab", "abcdefgahb")
    ax = plot_edits(edits, vocabulary=LETTERS)
    assert columns(ax) == ["a", "b", "c/$", "d", "e", "/␣", "f", "g", "a", "h/∅", "b"]
    assert columns(plot_edits(edits, start=1, end=-7)) == ["4", "5/2"]
    ax.figure.savefig(tmp_path / "plot.png")


def test_a_double_letter_is_one_fault():
    assert columns(plot_edits(edits_of("abbc", "abc"), vocabulary=LETTERS)) == ["a", "/b", "b", "c"]


def test_a_doubtful_label_that_is_still_the_likeliest_gets_no_advice():
    edits = edit_scores(saying(["a"], LETTERS, height=1), LETTERS.encode("a"))
    assert edits.confidence[0] < 0.5 and columns(plot_edits(edits, vocabulary=LETTERS)) == ["a"]


def test_an_empty_text_and_an_impossible_one():
    assert columns(plot_edits(edits_of("a", ""), vocabulary=LETTERS)) == ["/a"]
    assert columns(plot_edits(edits_of("a", "abc"), vocabulary=LETTERS)) == ["a", "b", "c"]


def test_a_long_text_wraps_up_to_a_limit():
    edits = edits_of("ab" * 1100, "ab" * 1100)
    assert len({text.get_position()[1] for text in plot_edits(edits, end=120).texts}) == 3
    with pytest.raises(ValueError, match="more than 40 rows: choose some with start and end"):
        plot_edits(edits)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="EditScores of one item, got a list"):
        plot_edits([])
    with pytest.raises(ValueError, match="blank is class 0, but the scores' is 10"):
        plot_edits(edit_scores(np.zeros((3, 11)), [1], blank=-1), vocabulary=LETTERS)
