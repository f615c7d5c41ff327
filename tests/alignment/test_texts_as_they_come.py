"""`align_text` under its defaults, on texts with headings, abbreviations and other scripts."""

import unicodedata

import numpy as np
import pytest
import srt
from texts import saying

from ctcfast import Transcript, Vocabulary, align_text
from ctcfast._transcripts.syllables import starts_syllable

LATIN = "abcdefghijklmnopqrstuvwxyz'"
PAUSE = "_" * 10


def vocabulary_of(letters, **options):
    return Vocabulary(["_", " ", *sorted(set(letters) - set("_ "))], **options)


def logits_of(said, vocabulary):
    """Each letter is a spike in the first of four frames, and so takes 0.08 s."""
    return saying(list("___".join([*said, ""])), vocabulary)


def align(said, text, letters=LATIN, **options):
    vocabulary = vocabulary_of(letters)
    return align_text(logits_of(said, vocabulary), text, vocabulary, frame_seconds=0.02, **options)


def starts(transcript):
    return [round(word.start / 0.08) for word in transcript.words if word.end > word.start]


def test_text_that_nobody_said_moves_no_word():
    said = f"good morning {PAUSE}thank you "
    transcript = align(said, "Chapter Two\n\nGood morning. The board has a plan.\n\n[music]\n\nThank you.")
    assert [each.spoken for each in transcript.segments] == [False, True, False, True, True]
    assert starts(transcript) == starts(align(said, "Good morning. Thank you."))


@pytest.mark.parametrize("heading", ["", "Part two."])
def test_a_misheard_segment_takes_the_speech_in_its_place(heading):
    said, text = f"go on {PAUSE}zixy quiv wuff jik {PAUSE}by now ", f"Go on. {heading} The board has plans. By now."
    transcript = align(said, text)
    first, *unspoken, misheard, last = transcript.segments
    assert misheard.spoken and misheard.score < 0.1 and not any(each.spoken for each in unspoken)
    assert (misheard.words[0].start, misheard.words[-1].end) == pytest.approx((16 * 0.08, 32 * 0.08 + 0.02))
    assert min(first.score, last.score) > 0.99 and not transcript.untranscribed
    assert not align(said, text, skip_unspoken=True).segments[-2].spoken


def test_a_heading_does_not_take_a_long_introduction():
    transcript = align(f"{'this is a recording of ' * 3}{PAUSE}go on ", ["Part two", "Go on."])
    assert [each.spoken for each in transcript.segments] == [False, True]


def test_the_speech_of_a_number_is_not_given_to_an_unspoken_neighbour():
    transcript = align(f"dial five hundred {PAUSE}go on ", "Dial 500. Chapter six. Go on.")
    assert [each.spoken for each in transcript.segments] == [True, False, True]


@pytest.mark.parametrize("value", [0, -100, -np.inf])
@pytest.mark.parametrize("skip_unspoken", [None, False])
def test_padding_takes_no_words(value, skip_unspoken):
    vocabulary, options = vocabulary_of(LATIN), {"frame_seconds": 0.5, "skip_unspoken": skip_unspoken}
    logits = logits_of("gaod morning ", vocabulary)
    padded = np.pad(logits, [(40, 40), (0, 0)], constant_values=value)
    plain, moved = (align_text(each, "Good morning", vocabulary, **options).words for each in (logits, padded))
    assert [(word.start + 20, word.end + 20) for word in plain] == [word[1:3] for word in moved]


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("It is 15 km away.", "it is fifteen kilometers away"),
        ("Mr. and Mrs. Oak came.", "mister and missus oak came"),
        ("Ask Prof. Oak now.", "ask professor oak now"),
        ("Habla con la Sra. Gomez.", "habla con la senora gomez"),
        ("Take 5 lb of it, e.g. Dutch.", "take five pounds of it for example dutch"),
        ("See No. 5 there.", "see number five there"),
        ("The FBI came.", "the ef bee eye came"),
        ("Cats, dogs etc.", "cats dogs et cetera"),
        ("Er kam z.B. am 14. Juni.", "er kam zum beispiel am vierzehnten juni"),
        ("Mme Durand est ici.", "madame durand est ici"),
        ("It is 5 lbs or 80 oz now.", "it is five pounds or eighty ounces now"),
        ("We met on Dec. 5th.", "we met on december fifth"),
        ("Das war Heinrich I. von Bayern.", "das war heinrich der erste von bayern"),
        ("II. Cihan harbi bitti.", "ikinci cihan harbi bitti"),
        ("Das ist z. B. ca. drei Meter.", "das ist zum beispiel circa drei meter"),
        ("D. h. es ist gut.", "das heisst es ist gut"),
        ("Die 2. Mannschaft spielt.", "die zweite mannschaft spielt"),
    ],
)
def test_abbreviations_and_ordinals_take_their_speech_and_end_no_sentence(typed, said):
    transcript = align(f"go on {PAUSE}{said} {PAUSE}by now ", f"Go on. {typed} By now.")
    assert [each.text for each in transcript.segments] == ["Go on.", typed, "By now."]
    assert min(each.score for each in transcript.segments) > 0.99 and not transcript.untranscribed


@pytest.mark.parametrize(
    ("typed", "said"), [("It is on Main St.", "it is on main street"), ("We are 12.", "we are twelve")]
)
def test_a_pause_says_that_the_sentence_has_ended(typed, said):
    assert [each.text for each in align(f"{said} {PAUSE}all go ", f"{typed} All go.").segments] == [typed, "All go."]


@pytest.mark.parametrize("typed", ["We go to zzz.", "We go to.", "We go to bin.", "We go to IKEA."])
def test_a_wrong_word_is_no_abbreviation(typed):
    assert align("we go to school ", typed).segments[0].score < 0.5


def test_a_short_word_after_a_number_is_no_unit():
    assert align("in nineteen ninety they left ", "In 1990 we left.").segments[0].score < 0.7


def test_an_ornament_takes_no_speech():
    transcript = align(f"go on {PAUSE}thank you {PAUSE}by now ", "Go on.\n\n* * *\n\nBy now.")
    assert len(starts(transcript)) == 4 and len(transcript.untranscribed) == 1


@pytest.mark.parametrize(
    ("typed", "said"),
    [("- 25.\n-", "twenty five"), ("911.\n", "nine one one"), ("9:45?\n", "nine forty five"), ("1995:", "ninety five")],
)
def test_a_number_that_is_spoken_is_no_label(typed, said):
    transcript = align(f"{said} {PAUSE}go on ", [f"{typed} Go on."])
    assert starts(transcript)[0] == 0 and not transcript.untranscribed


@pytest.mark.parametrize(
    ("typed", "said"),
    [("Ինչպե\u055e\u057d եք դուք", "ինչպե\u057d եք դուք "), ("καλα ειναι ολα".upper(), "καλά είναι όλα ")],
)
def test_marks_that_only_the_text_or_only_the_model_has(typed, said):
    assert align(said, typed, said).segments[0].score > 0.99


def test_decoded_words_are_cut_into_sentences_by_their_pauses():
    texts = "Prof.", "Oak", "kam", "am", "2.", "Juni", "um", "3.", "Gut."
    words = [(text, n + (n == 8) / 2, n + 0.9 + (n == 8) / 2, 1) for n, text in enumerate(texts)]
    assert [len(each.words) for each in Transcript.from_words(words).segments] == [8, 1]


@pytest.mark.parametrize("recase", [str.lower, lambda text: text.replace("i", "\u0130").upper()])
def test_turkish_has_two_is(recase):
    said = recase("\u0131\u015f\u0131kler izde ")
    for text in "I\u015f\u0131klar \u0130zda", "I\u015eIKLAR \u0130ZDA":
        found, plain = (align(said, each, said + recase("a")) for each in (text, "\u0131\u015f\u0131klar izda"))
        assert [word[1:] for word in found.words] == [word[1:] for word in plain.words]
        assert min(word.confidence for word in found.words) > 0.7


def test_a_script_that_the_model_lacks_warns_and_scores_low():
    with pytest.warns(UserWarning, match="can't spell"):
        assert align("larka gaya ", "\u0932\u0921\u093c\u0915\u093e \u0917\u092f\u093e\u0964").segments[0].score < 0.1


def test_a_tokenizer_that_drops_a_leading_space():
    tokenizers = pytest.importorskip("tokenizers")
    from small_tokenizers import train, wrapped

    tokenizer = train("bytes")
    tokenizer.normalizer = tokenizers.normalizers.Strip()
    vocabulary = Vocabulary.from_tokenizer(wrapped(tokenizer))
    labels = vocabulary.encode("she sells shells by the sea")
    logits = 20 * np.eye(len(vocabulary))[np.c_[labels, np.zeros_like(labels)].ravel()]
    words = align_text(logits, "She sells shells by the sea.", vocabulary, frame_seconds=0.1).words
    assert min(word.confidence for word in words) > 0.99


# Syllables of Thai, Lao, Khmer and Burmese.
SYLLABLES = [
    "วัน นี้ ฉัน จะ ไป ซื้อ ปลา ที่ ร้าน ใกล้ บ้าน กับ เพื่อน แล้ว กลับ มา ทำ อา หาร เย็น ให้ ครอบ ครัว อยู่ เหมือน หมอ".split(),
    "ມື້ ນີ້ ຂ້ອຍ ຈະ ໄປ ຊື້ ປາ ກັບ ເພື່ອນ ແລ້ວ ກັບ ມາ ບ້ານ".split(),
    "ថ្ងៃ នេះ ខ្ញុំ ទៅ ផ្សារ ជា មួយ មិត្ត".split(),
    "ဒီ နေ့ ကျွန် တော် ဈေး ကို သွား မယ်".split(),
]


@pytest.mark.parametrize("syllables", SYLLABLES)
def test_a_line_never_breaks_inside_a_syllable(syllables):
    text = "".join(syllables)
    found = {at for at in range(1, len(text)) if starts_syllable(text, at)}
    assert found <= set(np.cumsum(list(map(len, syllables)))) and len(found) > len(syllables) / 3


@pytest.mark.parametrize("syllables", SYLLABLES)
def test_a_pause_ends_a_word_and_a_cue_in_a_script_without_spaces(syllables, tmp_path):
    first, second = "".join(syllables[:5]), "".join(syllables[5:]) * 6
    transcript = align(first + PAUSE * 3 + second, first + second, first + second)
    assert [word.text for word in transcript.words] == [first, second] and transcript.segments[0].score > 0.99
    transcript.save(tmp_path / "a.srt")
    cues = list(srt.parse((tmp_path / "a.srt").read_text("utf-8")))
    assert cues[0].content == first and cues[1].start.total_seconds() == pytest.approx(0.08 * (len(first) + 30) - 0.1)
    lines = [line for cue in cues for line in cue.content.splitlines()]
    assert "".join(lines) == first + second
    assert max(sum(unicodedata.category(each) != "Mn" for each in line) for line in lines) <= 42


def test_chinese_has_sentences_with_any_vocabulary():
    transcript = align(f"山水{PAUSE}人三", "山水。人三。", "山水人三")
    assert [[word.text for word in each.words] for each in transcript.segments] == [["山水。"], ["人三。"]]
