"""A tiny wav2vec2 whose weights are set so that it hears a tone as a letter, and recordings for it."""

import av
import numpy as np
import pytest
import soundfile
import torch

TALK, TALK_TEXT = "_____CAB AB CA _________ABC BA___", "Cab 2 ca. Abc, ba!"
# The tone for the gap is a sound too. Two words share it, and one before a pause has it all.
# Resampling spreads each sound by a little, so a word after a pause is found 10 ms early.
TIMES = np.array([(0.5, 0.85), (0.85, 1.15), (1.15, 1.5), (2.4, 2.75), (2.75, 3.0)])
PITCHES = {"A": 400, "B": 1000, "C": 1800, " ": 2600}  # in Hz
STEP = 0.1  # seconds for each letter


def save_model(folder, rate=16000, hop=320):
    """One convolution measures each pitch in four phases. The rest of the network passes that on."""
    transformers = pytest.importorskip("transformers")
    folder.mkdir()
    (folder / "vocab.json").write_text('{"A": 0, "B": 1, "C": 2, "|": 3, "<pad>": 4, "<unk>": 5}')
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", bos_token=None, eos_token=None).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=rate, do_normalize=False).save_pretrained(folder)
    config = transformers.Wav2Vec2Config(
        vocab_size=6, pad_token_id=4, hidden_size=32, num_hidden_layers=0, num_attention_heads=1, conv_dim=[32],
        conv_kernel=[hop], conv_stride=[hop], conv_bias=True, feat_extract_norm="layer",
    )  # fmt: skip
    model = transformers.Wav2Vec2ForCTC(config).requires_grad_(False)
    core, times = model.wav2vec2, torch.arange(hop) / rate
    convolution = core.feature_extractor.conv_layers[0].conv
    for weights in convolution.weight, convolution.bias, model.lm_head.weight, model.lm_head.bias:
        weights.zero_()
    for label, pitch in enumerate(PITCHES.values()):
        for phase in range(4):
            convolution.weight[4 * label + phase, 0] = torch.cos(2 * torch.pi * (pitch * times + phase / 4)) / hop
    convolution.bias[16] = 0.02  # which silence leaves as the strongest
    for label in range(5):
        model.lm_head.weight[label, 4 * label : 4 * label + 4] = 3
    core.feature_projection.projection.weight.copy_(torch.eye(32))
    core.feature_projection.projection.bias.zero_()
    core.encoder.pos_conv_embed.conv.parametrizations.weight.original0.zero_()
    model.save_pretrained(folder)
    return str(folder)


def tones(sounds, rate):
    pitches = np.repeat([PITCHES.get(letter, 0) for letter in sounds], round(STEP * rate))
    return (0.5 * np.sin(2 * np.pi * pitches * np.arange(len(pitches)) / rate)).astype(np.float32)


def record(path, sounds, codec, rate, layout, late_by=0):
    """With `late_by`, there is a picture from the start, and the sound begins so many seconds later."""
    with av.open(str(path), "w") as container:
        track = container.add_stream(codec, rate, layout=layout)
        if late_by:
            video = container.add_stream("mpeg4", 1, width=16, height=16)
            container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode())
        frame = av.AudioFrame.from_ndarray(tones(sounds, rate)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, late_by * rate
        container.mux(track.encode(frame) + track.encode())


def say(path, sounds, rate=8000):
    soundfile.write(path, tones(sounds, rate), rate)
