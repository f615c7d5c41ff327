"""From a recording to a transcript, with a Hugging Face CTC model. It needs the extra `speech`."""

from ._audio import read_audio
from ._model import SpeechModel

__all__ = ["SpeechModel", "read_audio"]
