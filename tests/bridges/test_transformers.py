"""Hugging Face models get their stock loss and gradients. `tools/check_transformers.sh` runs this on old releases."""

import copy
import inspect
import pickle
import weakref
from functools import cached_property, partial
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

import ctcfast.torch
from ctcfast.torch import patch_transformers, transformers_loss

transformers = pytest.importorskip("transformers")
HAS_LOSS_FUNCTION = tuple(map(int, transformers.__version__.split(".")[:2])) >= (5, 21)

ENCODER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
ON_WAVES = ENCODER | {
    "conv_dim": (8, 8), "conv_kernel": (10, 3), "conv_stride": (5, 2), "num_conv_pos_embedding_groups": 2,
}  # fmt: skip
WAVE_MODELS = "Wav2Vec2 Wav2Vec2Conformer Hubert WavLM UniSpeech UniSpeechSat Data2VecAudio SEW SEWD"
SETTINGS = dict.fromkeys(WAVE_MODELS.split(), ON_WAVES) | {
    "Wav2Vec2Bert": ENCODER | {"feature_projection_input_dim": 8, "add_adapter": True},
    "Parakeet": {"encoder_config": ENCODER | {"num_mel_bins": 8, "subsampling_conv_channels": 4}},
}


def stock_model(family="Wav2Vec2", **settings):
    model_class = getattr(transformers, f"{family}ForCTC", None) or pytest.skip("not in this release")
    torch.manual_seed(0)
    return model_class(model_class.config_class(vocab_size=7, pad_token_id=6, **SETTINGS[family], **settings)).eval()


def batch_for(family="Wav2Vec2"):
    inputs = {"input_values": torch.randn(2, 300)}
    if family in ("Wav2Vec2Bert", "Parakeet"):
        inputs = {"input_features": torch.randn(2, 300, 8)}
    padding = 6 if family == "Parakeet" else -100
    return inputs | {
        "attention_mask": (torch.arange(300) < torch.tensor([[300], [170]])).long(),
        "labels": torch.tensor([[0, 1, 2, 2, 5], [padding, 3, 1, padding, padding]]),
    }


def is_ours(loss):
    return loss.grad_fn.name() == "ctcfast_lossBackward"


@pytest.mark.parametrize("family", SETTINGS)
@pytest.mark.parametrize(("reduction", "has_mask"), [("sum", True), ("mean", False)])
def test_a_patched_model_gets_its_stock_loss_and_gradients(family, reduction, has_mask):
    stock, batch = stock_model(family, ctc_loss_reduction=reduction), batch_for(family)
    ours = patch_transformers(copy.deepcopy(stock))
    if not has_mask and family != "Parakeet":  # the stock Parakeet needs one
        del batch["attention_mask"]
    outputs = [model(**batch) for model in (ours, stock)]
    assert is_ours(outputs[0].loss) and not is_ours(outputs[1].loss)
    assert list(outputs[0]) == list(outputs[1])
    assert_close(outputs[0].to_tuple(), outputs[1].to_tuple())
    sum(output.loss for output in outputs).backward()
    assert_close(*([p.grad for p in model.parameters()] for model in (ours, stock)), rtol=1e-3, atol=2e-3)


def test_other_ways_to_call_it():
    stock, ours, batch = stock_model(), patch_transformers(patch_transformers(stock_model())), batch_for()
    assert_close(ours(**batch, return_dict=False), stock(**batch, return_dict=False))
    names = list(inspect.signature(stock.forward).parameters)
    assert is_ours(ours(*map(batch.get, names[: names.index("labels") + 1])).loss)
    assert ours(batch["input_values"]).loss is None
    with pytest.raises(ValueError, match=r"(?i)label"):
        ours(**batch | {"labels": torch.tensor([[7], [1]])})


def test_it_saves_as_the_stock_model_and_copies_as_the_patched_one(tmp_path):
    ours, batch = patch_transformers(stock_model("Wav2Vec2Bert")), batch_for("Wav2Vec2Bert")
    ours.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCTC.from_pretrained(tmp_path)
    assert loaded.config.architectures == ["Wav2Vec2BertForCTC"]
    assert_close(loaded(**batch).loss, ours(**batch).loss)
    for twin in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert is_ours(twin(**batch).loss) and twin(**batch).loss == ours(**batch).loss


def test_trainer_follows_the_stock_curve(tmp_path, monkeypatch):
    def curve(model):
        arguments = transformers.TrainingArguments(
            tmp_path, max_steps=4, per_device_train_batch_size=1, gradient_accumulation_steps=2, learning_rate=0.01,
            logging_steps=1, use_cpu=True, report_to=[], disable_tqdm=True,
        )  # fmt: skip
        trainer = transformers.Trainer(model, arguments, train_dataset=items)
        trainer.train()
        return [entry["loss"] for entry in trainer.state.log_history[:4]]

    batch = batch_for()
    items = [{name: values[index] for name, values in batch.items()} | {"unused": 1} for index in range(2)]
    want = curve(stock_model())
    monkeypatch.setattr(torch.nn.functional, "ctc_loss", None)
    assert curve(patch_transformers(stock_model())) == pytest.approx(want, rel=1e-3)


def test_a_wrapped_or_derived_model():
    class DerivedForCTC(transformers.Wav2Vec2ForCTC):
        ctc_gain = 2

        def forward(self, input_values, **others):
            output = super().forward(self.ctc_gain * input_values, **others)
            self.logged = {"ctc_loss": torch.nn.functional.relu(output.loss).item()}
            return output

    batch, stock = batch_for(), DerivedForCTC(stock_model().config).eval()
    ours = patch_transformers(torch.compile(copy.deepcopy(stock), backend="eager"))._orig_mod
    assert is_ours(ours(**batch).loss)
    assert_close(ours(**batch).loss, stock(**batch).loss)


def helper(*arguments):
    return torch.nn.functional.ctc_loss(*arguments)


renamed = torch.nn.functional.ctc_loss


class Criterion:
    def apply(self, *arguments):
        return helper(*arguments)


def test_a_model_that_cannot_be_switched_raises():
    class InForward(transformers.Wav2Vec2ForCTC):
        def forward(self, inputs, *rest):
            return torch.nn.functional.ctc_loss(super().forward(inputs).logits, *rest)

    class InAMethod(transformers.Wav2Vec2ForCTC):
        @staticmethod
        def criterion(*arguments):
            return torch.nn.CTCLoss()(*arguments)

    class InAHelper(transformers.Wav2Vec2ForCTC):
        def forward(self, inputs, *rest):
            return helper(super().forward(inputs).logits, *rest)

    class InAGenerator(transformers.Wav2Vec2ForCTC):
        def forward(self, inputs, *rest):
            return next(torch.nn.functional.ctc_loss(each, *rest) for each in [super().forward(inputs).logits])

    class ByAnotherName(transformers.Wav2Vec2ForCTC):
        @torch.no_grad()
        def score(self, *arguments):
            return [renamed(*arguments) for _ in range(2)]

    class InAnObject(transformers.Wav2Vec2ForCTC):
        @property
        def criterion(self):
            return lambda *arguments: Criterion().apply(*arguments)

    class InAnImport(transformers.Wav2Vec2ForCTC):
        def score(self, *arguments):
            import test_transformers

            return test_transformers.helper(*arguments)

    class InARenamedImport(transformers.Wav2Vec2ForCTC):
        def score(self, *arguments):
            import torch.nn.functional as operations

            return operations.ctc_loss(*arguments)

    def enclosing(*arguments):
        return helper(*arguments)

    class InAClosure(transformers.Wav2Vec2ForCTC):
        @classmethod
        def score(cls, *arguments):
            return enclosing(*arguments)

    subclasses = InForward, InAMethod, InAHelper, InAGenerator, ByAnotherName, InAnObject, InAnImport, InAClosure
    models = [each(stock_model().config) for each in (*subclasses, InARenamedImport)]
    holders = [Criterion()], {"ctc": [helper]}, SimpleNamespace(ctc=torch.nn.CTCLoss().forward), cached_property(helper)
    for held in (torch.nn.CTCLoss(), partial(renamed, blank=6), torch.ctc_loss, *holders):
        models.append(stock_model())
        models[-1].lm_head.criterion = held
    for model in models:
        with pytest.raises(TypeError, match=f"{type(model).__name__} computes its CTC loss in its own way"):
            patch_transformers(model)
    for other in (stock_model().wav2vec2, "facebook/wav2vec2-base-960h"):
        with pytest.raises(TypeError, match="must be a Hugging Face CTC model"):
            patch_transformers(other)


def test_what_only_names_a_ctc_loss_is_patched():
    class Logging(transformers.Wav2Vec2ForCTC):
        def forward(self, *arguments, **others):
            output = super().forward(*arguments, **others)
            self.ctc_loss = torch.relu(output.loss).item()
            print(self.ctc_loss)
            return output

        def second_loss(self, *arguments):
            return ctcfast.torch.ctc_loss(*arguments)

    model, parent = Logging(stock_model().config).eval(), torch.nn.ModuleList([torch.nn.CTCLoss()])
    model.register_forward_hook(lambda *arguments: parent.zero_grad())
    model.settings = SimpleNamespace(ctc_loss=0.3, gone=weakref.proxy(torch.nn.Identity()))
    assert is_ours(patch_transformers(model)(**batch_for()).loss)


def test_a_forward_that_was_wrapped_before_is_switched_or_refused():
    model = stock_model()
    model.forward = torch.autocast("cpu", enabled=False)(model.forward)  # as Accelerate does
    if HAS_LOSS_FUNCTION:
        assert is_ours(patch_transformers(model)(**batch_for()).loss)
    else:
        with pytest.raises(ValueError, match="forward has been wrapped"):
            patch_transformers(model)


@pytest.mark.skipif(not HAS_LOSS_FUNCTION, reason="older releases ignore it")
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_the_loss_function_can_be_assigned(reduction):
    stock = stock_model(ctc_loss_reduction=reduction)
    ours = copy.deepcopy(stock)
    ours.loss_function = transformers_loss
    batch = batch_for() | {"labels": torch.tensor([[0, 6, 2, 2, 5], [-100, 3, 6, 1, -100]])}
    losses = [model(**batch).loss for model in (ours, stock)]
    sum(losses).backward()
    assert is_ours(losses[0])
    assert_close(*losses)
    assert_close(*([p.grad for p in model.parameters()] for model in (ours, stock)), rtol=1e-3, atol=1e-3)
