"""A Hugging Face CTC model's network, as a function from samples to logits."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._decoding import pretrained
from .._extras import needs_extra
from ._chunks import Floats

with needs_extra("speech", "SpeechModel"):
    import torch
    import transformers
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

_PROBE = 2.4  # seconds, which is a whole number of frames for any of the usual lengths


class Network:
    def __init__(self, name: str, device: str | None, language: str | None) -> None:
        self.device = _read_device(device)
        with _loading(f"{name} can't be loaded as a CTC model"):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if type(config) not in transformers.MODEL_FOR_CTC_MAPPING:
                raise ValueError(f"it is a {config.model_type} model")
        if language is not None and not getattr(config, "adapter_attn_dim", None):
            raise ValueError(f"{name} has no adapters for languages, as MMS has, so leave out the language")
        self.vocabulary = pretrained.load_vocabulary(name, language)
        with _loading(f"{name} can't be loaded as a CTC model"):
            self._extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
            self.module, report = transformers.AutoModelForCTC.from_pretrained(name, output_loading_info=True)
            if language is not None:
                self.module.load_adapter(language)
            elif missing := [key for key in report["missing_keys"] if "head" in key]:
                raise ValueError(f"it has no weights for {min(missing)}, so it hasn't been trained to write text")
            self.module.to(self.device, torch.float32).eval()
        self.rate: int = self._extractor.sampling_rate

        # Models state their frame length in many ways or not at all, so it is measured.
        size, more = self.rate // 2, round(_PROBE * self.rate)
        short, long = (len(self.run(np.zeros(count, np.float32))) for count in (size, size + more))
        self.hop: int = round(more / (long - short))  # samples from one frame to the next

    @torch.inference_mode()
    def run(self, samples: Floats) -> Floats:
        inputs = self._extractor(samples, sampling_rate=self.rate, return_tensors="pt").to(self.device)
        return np.asarray(self.module(**inputs).logits[0].cpu())


def _read_device(name: str | None) -> torch.device:
    if name is None:
        found = {"cuda": torch.cuda, "xpu": torch.xpu, "mps": torch.backends.mps}
        return torch.device(next((kind for kind, module in found.items() if module.is_available()), "cpu"))
    try:
        return torch.zeros(1, device=name).device
    except Exception as error:  # each kind of device has an error of its own
        raise ValueError(f"the device {name!r} can't be used: {pretrained.first_line(error)}") from None


@contextmanager
def _loading(failure: str) -> Iterator[None]:
    """Shows the progress of downloads alone, and makes any error one line."""
    logging = transformers.logging
    verbosity, had_bars, lacked_hub_bars = (
        logging.get_verbosity(),
        logging.is_progress_bar_enabled(),
        are_progress_bars_disabled(),
    )
    restore_hub_bars = disable_progress_bars if lacked_hub_bars else enable_progress_bars
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    restore_hub_bars()
    try:
        yield
    except Exception as error:  # a damaged folder can raise anything
        raise ValueError(f"{failure}: {pretrained.first_line(error)}") from None
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
        restore_hub_bars()
