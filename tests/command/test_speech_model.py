"""`SpeechModel`, with a model that hears a tone as a letter."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from texts import saying
from tones import TALK, TALK_TEXT, TIMES, tones

from ctcfast import Decoder, Vocabulary, align_text
from ctcfast.speech import SpeechModel
from ctcfast.speech._edges import Spectrum, fit_to_sound
from ctcfast.speech._transcribe import transcribe

SOUND = tones(TALK, 22050)


@pytest.fixture(scope="module")
def speech(model):
    return SpeechModel(model, device=torch.device("cpu"))


@pytest.mark.parametrize(
    "samples",
    [
        SOUND.astype(np.float64),
        SOUND.tolist(),
        (SOUND * 32767).astype(np.int16),
        (SOUND * 2**31).astype(np.int32),
        (SOUND * 128 + 128.5).astype(np.uint8),
        np.c_[SOUND, SOUND],
        torch.from_numpy(SOUND)[None],
    ],
    ids=lambda samples: type(samples).__name__,
)
def test_samples_as_libraries_give_them(speech, samples):
    for transcript in speech.align((samples, 22050), TALK_TEXT), speech.transcribe((samples, 22050)):
        np.testing.assert_allclose([word[1:3] for word in transcript.words], TIMES, atol=0.05)


def test_mistakes_are_named(speech):
    for audio, error, message in [
        (SOUND, TypeError, r"\(samples, rate\)"),
        ((22050, SOUND), ValueError, "rate must be"),
        ((SOUND[None, None], 22050), ValueError, "one or two axes"),
        ((SOUND * np.nan, 22050), ValueError, "NaN"),
        ((SOUND[:0], 22050), ValueError, "shorter than a frame"),
        ("missing.wav", ValueError, "No such file"),
    ]:
        with pytest.raises(error, match=message):
            speech.logits(audio)
    with pytest.raises(TypeError, match="no option 'frame_seconds'"):
        speech.align((SOUND, 22050), "Ab", frame_seconds=1)
    with pytest.raises(TypeError, match="must be a ctcfast"):
        speech.transcribe((SOUND, 22050), "english.arpa")


def test_a_pickle_is_the_name_and_a_process_loads_it_once(speech, model, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(model, tmp_path / "own").parent)
    data = pickle.dumps(SpeechModel("own"))
    monkeypatch.chdir(model)
    first, second = pickle.loads(data), pickle.loads(data)
    assert len(data) < 500 and first.module is second.module
    np.testing.assert_array_equal(first.logits((SOUND, 22050)), speech.logits((SOUND, 22050)))
    first.module.save_pretrained(tmp_path / "own")
    assert pickle.loads(data).module is not first.module


def test_a_language_picks_its_adapter_and_vocabulary(speech, model, tmp_path):
    transformers, safetensors = pytest.importorskip("transformers"), pytest.importorskip("safetensors.torch")
    folder = shutil.copytree(model, tmp_path / "mms")
    tokens = {"one": ["A", "B", "C", "|", "<pad>", "<unk>"], "two": ["<pad>", "<unk>", "|", "x", "y", "z", "w"]}
    (folder / "vocab.json").write_text(
        json.dumps({key: dict(zip(own, range(9), strict=False)) for key, own in tokens.items()})
    )
    (folder / "added_tokens.json").unlink(missing_ok=True)
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", None, None, target_lang="one")
    tokenizer.save_pretrained(folder)
    transformers.AutoConfig.from_pretrained(folder, adapter_attn_dim=2).save_pretrained(folder)
    head = {f"lm_head.{name}": each[[4, 5, 3, 0, 1, 2, 5]] for name, each in speech.module.lm_head.state_dict().items()}
    safetensors.save_file(head, folder / "adapter.two.safetensors")

    assert SpeechModel(folder, language="two").transcribe((SOUND, 22050)).segments[0].text == "zxy xy zx"
    with pytest.raises(ValueError, match=r"language 'three'.* one, two"):
        SpeechModel(folder, language="three")


def test_what_the_model_only_guesses_is_not_transcribed():
    vocabulary = Vocabulary("_ abcdefgh")
    logits = saying(list("ab cd " + "_" * 39 + "ef ga " + "_" * 39 + "badge"), vocabulary)
    logits[45:50] = 2 * (logits[45:50] > 0)
    logits[90:, 9] = 0.99 * logits.max()  # a close call between two letters is still speech
    transcript = transcribe(logits, Decoder(vocabulary), vocabulary, 0.1)
    assert [len(each.words) for each in transcript.segments] == [2, 1] and len(transcript.untranscribed) == 1
    stray = transcribe(logits[:91], Decoder(vocabulary), vocabulary, 0.1)
    assert [each.text for each in stray.segments] == ["ab cd"] and len(stray.untranscribed) == 2


def test_a_transcript_in_thai_has_its_pauses():
    vocabulary = Vocabulary("_ มาดีไป")
    logits = saying(list("มาดี" + "_" * 5 + "ไป" + "_" * 20 + "ดีมา"), vocabulary)
    transcript = transcribe(logits, Decoder(vocabulary), vocabulary, 0.1)
    assert [(each.text, len(each.words)) for each in transcript.segments] == [("มาดีไป", 2), ("ดีมา", 1)]


def fitted(spikes, samples, text, frame_seconds=0.02):
    vocabulary, spectrum = Vocabulary("_ AB"), Spectrum(8000)
    for block in np.array_split(samples, 7):
        spectrum.add(block)
    transcript = align_text(
        saying(list(spikes), vocabulary), text, vocabulary, frame_seconds=frame_seconds, skip_unspoken=True
    )
    return fit_to_sound(transcript, spectrum, frame_seconds)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_words_reach_from_their_spikes_to_their_sounds(noise):
    loudness = np.repeat([0, 0.5, 0.1, 0], [2400, 2400, 1600, 4800]) + noise
    samples = np.random.default_rng(0).normal(0, loudness).astype(np.float32)
    words = fitted("_" * 18 + "A________A__ ___B" + "_" * 35, samples, "Aa b").words
    np.testing.assert_allclose([word[1:3] for word in words], [(0.3, 0.6), (0.6, 0.8)], atol=0.011)


@given(st.text("___ AB", min_size=1, max_size=50), st.text("ab 1.-", max_size=20), st.sampled_from([0.01, 0.02, 0.08]))
def test_fitted_times_are_always_in_order(spikes, text, frame_seconds):
    rng, size = np.random.default_rng(len(spikes)), round(8000 * frame_seconds)
    samples = rng.normal(size=(len(spikes), size)) * rng.choice([0, 0.01, 1], (len(spikes), 1))
    transcript, times = fitted(spikes, samples.ravel().astype(np.float32), text, frame_seconds), [0]
    for segment in transcript.segments:
        times += [segment.start, *(time for word in segment.words for time in word[1:3]), segment.end]
        assert not segment.spoken or any(word.end > word.start for word in segment.words)
    assert np.all(np.diff([*times, transcript.duration]) >= 0)
