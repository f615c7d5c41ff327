"""A Hugging Face CTC model, as logits and a vocabulary."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from .._decoding import pretrained
from .._extras import needs_extra
from .._vocabulary import Vocabulary
from .audio import Recording
from .chunks import Floats, run_in_chunks

with needs_extra("speech", "the command"):
    import torch
    import transformers
    from huggingface_hub.utils.tqdm import enable_progress_bars
    from tqdm import tqdm

_BAR = "listening: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} s [{elapsed}<{remaining}]"
_PROBE = 2.4  # seconds, which is a whole number of frames for any of the usual lengths


@dataclass
class Model:
    run: Callable[[Floats], Floats]
    rate: int
    hop: int  # samples from one frame to the next

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.rate

    def logits_of(self, recording: Recording) -> Floats:
        parts: list[Floats] = []
        frames, total = 0, recording.seconds and round(recording.seconds)
        with tqdm(total=total, bar_format=_BAR, delay=0.5) as bar:
            for logits in run_in_chunks(recording.samples(self.rate), self.run, self.rate, self.hop):
                parts.append(logits)
                frames += len(logits)
                bar.update(round(frames * self.frame_seconds) - bar.n)
        if not frames:
            raise ValueError(f"the sound of {recording.path} is shorter than a frame, {self.frame_seconds:g} s")
        return np.concatenate(parts)


def load_vocabulary(name: str) -> Vocabulary:
    with _loading(f"{name} can't be loaded as a CTC model"):
        config = transformers.AutoConfig.from_pretrained(name)
        if type(config) not in transformers.MODEL_FOR_CTC_MAPPING:
            raise ValueError(f"it is a {config.model_type} model")
    return pretrained.load_vocabulary(name)


def load_model(name: str) -> Model:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with _loading(f"{name} can't be loaded as a CTC model"):
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
        network, report = transformers.AutoModelForCTC.from_pretrained(name, output_loading_info=True)
        if missing := [key for key in report["missing_keys"] if "head" in key]:
            raise ValueError(f"it has no weights for {min(missing)}, so it hasn't been trained to write text")
        network.to(device, torch.float32)
    rate = extractor.sampling_rate

    @torch.inference_mode()
    def run(samples: Floats) -> Floats:
        inputs = extractor(samples, sampling_rate=rate, return_tensors="pt").to(device)
        return np.asarray(network(**inputs).logits[0].cpu())

    # Models state their frame length in many ways or not at all, so it is measured.
    short, longer_by = rate // 2, round(_PROBE * rate)
    counts = [len(run(np.zeros(size, np.float32))) for size in (short, short + longer_by)]
    return Model(run, rate, hop=round(longer_by / (counts[1] - counts[0])))


@contextmanager
def _loading(failure: str) -> Iterator[None]:
    """Shows the progress of downloads alone, and makes any error one line."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    enable_progress_bars()
    try:
        yield
    except Exception as error:  # a damaged folder can raise anything
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"{failure}: {cause}") from None
