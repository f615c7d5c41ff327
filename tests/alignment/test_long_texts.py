"""A long text is searched in windows, which have to give the path that the whole search does."""

import string

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ctcfast import Vocabulary, align_text
from ctcfast._transcripts import path, windows
from ctcfast._transcripts.lattice import Lattice

ALPHABET = string.ascii_lowercase
LETTERS = Vocabulary("_ " + ALPHABET)
VOCABULARIES = {
    "letters": LETTERS,
    "subwords": Vocabulary(["_", *ALPHABET, *(" " + letter for letter in ALPHABET), *map("{}e".format, ALPHABET)]),
    "no gaps": Vocabulary("_" + ALPHABET),
}
MODES = [None, True, False]


def sentences(seed, count):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list(ALPHABET), rng.integers(1, 7))) + "a" for _ in range(6 * count)]
    return [" ".join(words[first : first + 6]) for first in range(0, len(words), 6)]


def speech(spoken, misheard=0.02, vocabulary=LETTERS, seed=0, behind=1):
    """Whole numbers, so that ties are common. Where a label is misheard, it is the second best."""
    rng, space = np.random.default_rng(seed), " " if any(" " in token for token in vocabulary) else ""
    labels = np.concatenate([[*vocabulary.encode(each.replace(" ", space)), 0, 0] for each in spoken])
    classes = np.c_[labels, labels * rng.integers(2, size=len(labels)), 0 * labels].ravel()
    logits = rng.integers(3, size=(len(classes), len(vocabulary))).astype(np.float32)
    logits[np.arange(len(classes)), classes] = 12
    wrong = 3 * np.flatnonzero((rng.random(len(labels)) < misheard) & (labels > 0))
    logits[wrong, rng.integers(2, len(vocabulary), len(wrong))] = 12 + behind
    return logits


@pytest.fixture
def search(monkeypatch):
    """Aligns a text, compares the path with the whole search's, and returns the share of the lattice that it took."""
    monkeypatch.setattr(windows, "FEWEST_LABELS", 0)
    monkeypatch.setattr(windows, "SPACING", 200)
    monkeypatch.setattr(windows, "MOST_WORK", 10)
    exactly, cells, shares = Lattice.search, [], []

    def counted(lattice, positions, frames):
        cells.append(len(positions) * len(frames))
        return exactly(lattice, positions, frames)

    def compared(lattice):
        cells.clear()
        states = windows.best_states(lattice)
        assert_array_equal(states, exactly(lattice, range(len(lattice.labels)), range(len(states))))
        shares.append(sum(cells) / len(lattice.labels) / len(states))
        return states

    def run(logits, text, skip_unspoken=None, vocabulary=LETTERS):
        align_text(logits, text, vocabulary, frame_seconds=0.02, skip_unspoken=skip_unspoken)
        return shares[-1]

    monkeypatch.setattr(Lattice, "search", counted)
    monkeypatch.setattr(path, "best_states", compared)
    return run


@pytest.mark.parametrize("vocabulary", VOCABULARIES.values(), ids=VOCABULARIES)
@pytest.mark.parametrize("skip_unspoken", MODES)
def test_an_intro_omissions_and_wildcards_leave_the_windows_small(search, vocabulary, skip_unspoken):
    spoken = sentences(0, 150)
    text = [each.replace(each.split()[at % 6], "12") for at, each in enumerate(spoken) if at > 10 and at % 13]
    assert search(speech(spoken, vocabulary=vocabulary), text, skip_unspoken, vocabulary) < 0.5


def test_the_work_grows_with_the_length_and_not_its_square(search):
    def share(count):
        text = sentences(0, count)
        return search(speech([each for at, each in enumerate(text) if at % 50 < 40]), text)

    assert share(300) < share(100) / 2.5


@pytest.mark.parametrize("skip_unspoken", MODES)
def test_one_segment_may_span_many_windows(search, skip_unspoken):
    spoken = sentences(0, 100)
    assert search(speech(spoken), " ".join(spoken), skip_unspoken) < 0.4


@pytest.mark.parametrize("heard", [1, 3, 20])
def test_anchors_do_not_keep_a_segment_that_is_mostly_unspoken(search, heard):
    before, part, after = sentences(0, 60), sentences(1, heard), sentences(2, 60)
    search(speech(before + part + after), [*before, " ".join(part + sentences(3, 2 * heard)), *after], True)


@pytest.mark.parametrize("seed", range(4))
def test_the_better_take_of_each_sentence_wins(search, seed):
    before, passage, after = sentences(0, 60), sentences(1, 30), sentences(2, 60)
    takes = speech(before + passage, 0.05, seed=seed), speech(passage + after, 0.05, seed=seed + 10)
    assert search(np.concatenate(takes), before + passage + after) < 0.7


def test_a_take_with_many_slight_errors_wins_over_one_with_a_few_grave_ones(search):
    before, opening, rest, after = sentences(0, 30), sentences(1, 20), sentences(2, 40), sentences(3, 30)
    first = speech(before, 0), speech(opening, 0.08), speech(rest, 0)
    second = speech(opening, 0), speech(rest, 0.01, behind=10), speech(after, 0)
    search(np.concatenate(first + second), before + opening + rest + after)


def test_a_whole_take_in_noise_wins_over_a_clear_quotation_of_most_of_it(search):
    opening, quoted, after = sentences(0, 15), sentences(1, 80), sentences(2, 30)
    logits = np.concatenate([speech(quoted, 0), speech(opening + quoted, 0.13), speech(after)])
    search(logits, opening + quoted + after, True)


def test_a_long_unclear_chapter_wins_over_a_short_clear_one_that_is_out_of_order(search):
    before, unclear, clear, after = sentences(0, 40), sentences(1, 40), sentences(2, 25), sentences(3, 40)
    logits = np.concatenate([speech(before + clear), speech(unclear, 0.6), speech(after)])
    search(logits, before + unclear + clear + after, True)


@pytest.mark.parametrize(("heard", "written"), [(60, 85), (85, 60)])
def test_a_refrain_wins_over_the_verse_in_its_midst(search, heard, written):
    refrain, verse = sentences(0, 1), sentences(1, 18)
    search(speech(heard * refrain + verse + written * refrain), written * refrain + verse + heard * refrain, True)


@pytest.mark.parametrize("text", [sentences(1, 60), ["a"] * 300, ["\u00e9"], sentences(0, 60)[::-1]])
def test_a_wrong_text_is_searched_once(search, text):
    assert search(speech(sentences(0, 60)), text) == 1


def test_silence_is_searched_once(search):
    assert search(np.zeros((500, len(LETTERS))), sentences(0, 5)) == 1


@pytest.mark.parametrize("seed", range(24))
def test_any_mix_of_faults_gives_the_same_path(search, seed):
    rng, text = np.random.default_rng(seed), sentences(seed, 100)
    spoken = text.copy()
    for fault in range(3):
        changed, count = [text, spoken][rng.integers(2)], rng.choice([1, 3, 15])
        first, goal = rng.integers(len(changed), size=2)
        passage = changed[first : first + count] if rng.random() < 0.6 else sentences([seed, fault + 1], count)
        if rng.random() < 0.5:
            del changed[first : first + count]
        changed[goal:goal] = passage
    search(speech(spoken, rng.choice([0, 0.05, 0.15]), seed=seed), text, MODES[seed % 3])
