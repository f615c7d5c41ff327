"""`CTCLogitsProcessor` in transformers' `generate`. `tools/check_transformers.sh` runs this on old releases."""

import numpy as np
import pages
import pytest
import torch
from torch.testing import assert_close

import ctcfast
from ctcfast.torch import CTCLogitsProcessor

transformers = pytest.importorskip("transformers")
PAD, START, END, TOKENS = 0, 1, 2, 9
TEXTS = [[3, 4, 4, 5], [], [6, 3]]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    layers = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    encoder = transformers.Wav2Vec2Config(**layers, conv_dim=(8,) * 7, num_conv_pos_embedding_groups=2)
    decoder = transformers.BertConfig(**layers, vocab_size=TOKENS)
    config = transformers.SpeechEncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
    model = transformers.SpeechEncoderDecoderModel(config).eval().requires_grad_(False)
    model.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=START, eos_token_id=END, pad_token_id=PAD
    )
    return model


@pytest.fixture
def audio():
    return torch.randn(3, 3000, generator=torch.Generator().manual_seed(0))


def spelling(classes=TOKENS, blank=PAD):
    """Logits that are sure of TEXTS, with NaN for padding, and their lengths."""
    logits = torch.full((3, 9, classes), torch.nan)
    for item, text in zip(logits, TEXTS, strict=True):
        path = [blank] + [label for letter in text for label in (letter, blank)]
        item[: len(path)] = 90 * torch.eye(classes)[path]
    return logits, [2 * len(text) + 1 for text in TEXTS]


def texts_of(ids, prompt_length=1):
    return [row[prompt_length : row.index(END, prompt_length)] for row in ids.tolist()]


@pytest.mark.parametrize("weight", [0.3, 1])
@pytest.mark.parametrize(("classes", "blank"), [(TOKENS, PAD), (TOKENS + 1, -1), (7, PAD), (TOKENS, END)])
@pytest.mark.parametrize("search", [{}, {"num_beams": 12}, {"do_sample": True}], ids=["greedy", "beams", "sampling"])
def test_a_sure_head_leads_any_search(model, audio, search, classes, blank, weight):
    processor = CTCLogitsProcessor(*spelling(classes, blank), eos_token_id=END, blank=blank, weight=weight)
    assert texts_of(model.generate(audio, logits_processor=[processor], max_new_tokens=12, **search)) == TEXTS


@pytest.mark.parametrize(
    ("prompt", "prompt_length"),
    [
        ({"decoder_input_ids": torch.tensor([[START, 8]] * 3)}, None),
        ({"forced_bos_token_id": 8}, 2),
        ({"forced_bos_token_id": 8, "remove_invalid_values": True}, 2),
    ],
)
def test_a_prompt_is_no_part_of_the_text(model, audio, prompt, prompt_length):
    processor = CTCLogitsProcessor(*spelling(), eos_token_id=[END, 7], prompt_length=prompt_length)
    ids = model.generate(audio, logits_processor=[processor], max_new_tokens=12, suppress_tokens=[7], **prompt)
    assert ids[:, 1].tolist() == [8] * 3 and texts_of(ids, 2) == TEXTS


@pytest.mark.parametrize("removes_infinities", [False, True])
def test_a_forced_token_is_not_guessed_at(model, audio, removes_infinities):
    def generate(token, classes=TOKENS, **options):
        logits = spelling(classes)[0][2:, :5]
        processor = CTCLogitsProcessor(logits, eos_token_id=END, **options)
        forced = {"forced_bos_token_id": token, "remove_invalid_values": removes_infinities}
        return model.generate(audio[2:], logits_processor=[processor], max_new_tokens=12, **forced)

    assert texts_of(generate(6, prompt_length=1)) == [[6, 3]]
    with pytest.raises(ValueError, match="pass prompt_length"):
        generate(6)
    with pytest.raises(ValueError, match="only tokens beyond CTC's 7 classes"):
        generate(8, classes=7, prompt_length=1)


@pytest.mark.parametrize("search", [{}, {"num_beams": 4}, {"do_sample": True, "temperature": 0.1}])
@pytest.mark.parametrize("fewest", [4, 6])
def test_a_text_that_runs_out_of_frames_is_ended(model, audio, search, fewest):
    logits = torch.randn(3, 4, TOKENS, generator=torch.Generator().manual_seed(0))
    processor = CTCLogitsProcessor(logits, eos_token_id=END)
    ids = model.generate(audio, logits_processor=[processor], min_new_tokens=fewest, max_new_tokens=10, **search)
    assert np.isfinite(ctcfast.ctc_loss(logits, texts_of(ids), batch_first=True)).all()


def test_the_manuals_example_scores_a_text_by_both_models(model, audio, monkeypatch):
    options = {"return_dict_in_generate": True, "output_scores": True, "length_penalty": 0.0, "num_beams": 4}
    for name, value in options.items():
        monkeypatch.setattr(model.generation_config, name, value)
    head = torch.nn.Linear(16, TOKENS).requires_grad_(False)
    page = pages.run("docs/joint-decoding.md", slice(2, 3), model=model, audio=audio, ctc_head=head)
    found, logits = page["ids"], head(page["encoded"].last_hidden_state[::4])  # which `generate` has repeated
    for item, text in enumerate(texts_of(found.sequences)):
        ids = torch.tensor([START, *text, END])
        steps = model(audio[[item]], decoder_input_ids=ids[None, :-1]).logits[0]
        of_decoder = torch.nn.functional.cross_entropy(steps, ids[1:], reduction="sum")
        assert_close(found.sequences_scores[item], -0.7 * of_decoder - 0.3 * ctcfast.ctc_loss(logits[item], text))


def test_scores_keep_their_type_and_their_bans():
    logits, scores = torch.randn(1, 5, 4, requires_grad=True), torch.tensor([[0, -torch.inf, 1, 2]]).bfloat16()
    joint = CTCLogitsProcessor(logits, eos_token_id=3, weight=1)(torch.tensor([[3]]), scores)
    of_ctc = ctcfast.PrefixScorer(logits[0]).next_scores([[]])[0]
    assert_close(joint, torch.tensor([[-np.inf, -np.inf, of_ctc[2], of_ctc[0]]]).bfloat16())


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((5, 4), {}, r"shape \(B, T, V\), got \(5, 4\)"),
        ((1, 5, 4), {"weight": 0}, "weight must be above 0"),
        ((1, 5, 4), {"eos_token_id": 4}, r"eos_token_id = \[4\] must be among the 4 tokens"),
        ((1, 5, 4), {"prompt_length": -1}, "is negative"),
        ((0, 5, 4), {}, "don't fit the 0 items"),
        ((2, 5, 4), {}, "3 sequences, which don't fit the 2 items"),
    ],
)
def test_bad_arguments_are_named(shape, options, message):
    ids, scores = torch.ones(3, 1, dtype=int), torch.zeros(3, 4)
    with pytest.raises(ValueError, match=message):
        CTCLogitsProcessor(torch.zeros(shape), **{"eos_token_id": 3} | options)(ids, scores)
