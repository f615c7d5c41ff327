"""A speech model, from sound to a transcript."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .._decoding.decoder import Decoder
from .._decoding.pretrained import load_language_model
from .._transcripts.align import align_text
from .._transcripts.records import Transcript
from .._transcripts.sentences import read_texts
from .._transcripts.spoken import Spell
from .._vocabulary import Vocabulary
from ._audio import Recording, resample
from ._chunks import Floats, run_in_chunks
from ._edges import Spectrum, fit_to_sound
from ._transcribe import transcribe

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack

    from ._network import Network


class Blocks(NamedTuple):
    """Sound that is being read at a model's rate, for a caller that wants to follow the progress."""

    name: str
    samples: Iterable[Floats]
    advance: Callable[[float], object] = lambda seconds: None


Audio: TypeAlias = str | os.PathLike[str] | tuple[ArrayLike, int] | Blocks


class AlignOptions(TypedDict, total=False):
    spell: Spell | None
    skip_unspoken: bool | None
    num_threads: int | None


class SpeechModel:
    """A Hugging Face CTC model that transcribes recordings, and aligns them with their texts.

    A recording may have any length, since the model is given 20 seconds of it at a time. A pickle holds only the three
    arguments. A process that opens such pickles, as a worker of Dask does, loads the model once, when it is first used.

    Parameters
    ----------
    name_or_folder : str or path-like
        A model on the Hugging Face Hub, such as "facebook/wav2vec2-base-960h", or a folder that one was saved in.
    device : str or torch.device, optional
        Where the model runs. The default is a GPU if PyTorch has one, and else the CPU.
    language : str, optional
        For a model with an adapter and a vocabulary for each language, as MMS has, the language's code.

    Raises
    ------
    ValueError
        If it isn't a trained CTC model, if it lacks the language, or if the device can't be used.
    FileNotFoundError
        If there is no such folder.

    Examples
    --------
    >>> from ctcfast.speech import SpeechModel
    >>> model = SpeechModel("model", device="cpu")
    >>> [segment.text for segment in model.transcribe("talk.wav").segments]
    ['CAB AB CA', 'ABC BA']
    """

    def __init__(
        self,
        name_or_folder: str | os.PathLike[str],
        *,
        device: "str | torch.device | None" = None,
        language: str | None = None,
    ) -> None:
        self._name, self._language = find_model(name_or_folder), language
        self._device = None if device is None else str(device)
        self._network = _load(self._name, self._device, language)

    @cached_property
    def _network(self) -> "Network":
        """That of an unpickled model."""
        with _LOADING:
            return _load_once(self._name, self._device, self._language, last_change(self._name))

    def __getstate__(self) -> dict[str, str | None]:
        return {"_name": self._name, "_device": self._device, "_language": self._language}

    def __repr__(self) -> str:
        return f"SpeechModel({self._name!r}, device={self._device!r}, language={self._language!r})"

    @property
    def vocabulary(self) -> Vocabulary:
        """The :class:`~ctcfast.Vocabulary` of the model's logits.

        Examples
        --------
        >>> from ctcfast.speech import SpeechModel
        >>> SpeechModel("model").vocabulary.encode("CAB")
        array([2, 0, 1])
        """
        return self._network.vocabulary

    @property
    def frame_seconds(self) -> float:
        """The time from one frame of the logits to the next.

        Examples
        --------
        >>> from ctcfast.speech import SpeechModel
        >>> SpeechModel("model").frame_seconds
        0.02
        """
        return self._network.hop / self._network.rate

    @property
    def rate(self) -> int:
        """The samples in a second that the model takes. Other sound is resampled.

        Examples
        --------
        >>> from ctcfast.speech import SpeechModel
        >>> SpeechModel("model").rate
        16000
        """
        return self._network.rate

    @property
    def module(self) -> "torch.nn.Module":
        """The PyTorch model itself.

        Examples
        --------
        >>> from ctcfast.speech import SpeechModel
        >>> type(SpeechModel("model").module).__name__
        'Wav2Vec2ForCTC'
        """
        module: torch.nn.Module = self._network.module
        return module

    @cached_property
    def decoder(self) -> Decoder:
        """The :class:`~ctcfast.Decoder` that `transcribe` uses, with the model's own language model if it has one.

        Examples
        --------
        >>> from ctcfast.speech import SpeechModel
        >>> model = SpeechModel("model")
        >>> model.decoder.decode(model.logits("talk.wav")).text
        'CAB AB CA ABC BA'
        """
        return Decoder(self.vocabulary, **load_language_model(self._name))

    def logits(self, audio: Audio) -> Floats:
        """Run the model on a recording.

        Parameters
        ----------
        audio : path or (samples, rate)
            A file that :func:`read_audio` can read, or an array and its samples in a second. The array may have
            floats or integers, and channels along either axis.

        Returns
        -------
        array of float32
            The (T, V) logits.

        Raises
        ------
        ValueError
            If the sound can't be read, is shorter than a frame, or holds NaN.

        Examples
        --------
        >>> from ctcfast.speech import SpeechModel
        >>> SpeechModel("model").logits("talk.wav").shape
        (165, 6)
        """
        return self._listen(audio)[0]

    def transcribe(self, audio: Audio, decoder: Decoder | None = None) -> Transcript:
        """Write down what is spoken in a recording, and when.

        A stretch in which the model is sure of very little, as it is in music, gets no words and is listed in
        `untranscribed`.

        Parameters
        ----------
        audio : path or (samples, rate)
            As in :meth:`logits`.
        decoder : :class:`~ctcfast.Decoder`, optional
            One for the model's `vocabulary`, in place of its own.

        Returns
        -------
        :class:`~ctcfast.Transcript`
            Segments as :meth:`ctcfast.Transcript.from_words` makes them. Each word spans its sound.

        Examples
        --------
        >>> import ctcfast
        >>> from ctcfast.speech import SpeechModel
        >>> model = SpeechModel("model")
        >>> model.transcribe("talk.wav", ctcfast.Decoder(model.vocabulary, hotwords=["cab"])).save("talk.srt")
        """
        if decoder is not None and not isinstance(decoder, Decoder):
            raise TypeError(f"decoder must be a ctcfast.Decoder, got a {type(decoder).__name__}")
        decoder = decoder or self.decoder
        logits, spectrum = self._listen(audio)
        transcript = transcribe(logits, decoder, self.vocabulary, self.frame_seconds)
        return fit_to_sound(transcript, spectrum, self.frame_seconds)

    def align(self, audio: Audio, text: str | Iterable[str], **options: "Unpack[AlignOptions]") -> Transcript:
        """Find when each word and each sentence of a text is spoken in a recording.

        Parameters
        ----------
        audio : path or (samples, rate)
            As in :meth:`logits`.
        text : str or iterable of str
            The text itself, or a list of its segments, as in :func:`ctcfast.align_text`.
        **options
            `spell`, `skip_unspoken` and `num_threads`, as there.

        Returns
        -------
        :class:`~ctcfast.Transcript`
            As from :func:`ctcfast.align_text`, except that each word spans its sound and not only the model's spikes.

        Examples
        --------
        >>> from ctcfast.speech import SpeechModel
        >>> transcript = SpeechModel("model").align("talk.wav", "Cab 2 ca. Abc, ba!")
        >>> [(segment.text, round(segment.words[0].start, 1)) for segment in transcript.segments]
        [('Cab 2 ca.', 0.5), ('Abc, ba!', 2.4)]
        """
        if unknown := options.keys() - AlignOptions.__annotations__.keys():
            raise TypeError(f"align has no option {min(unknown)!r}, only spell, skip_unspoken and num_threads")
        text = read_texts(text)
        logits, spectrum = self._listen(audio)
        transcript = align_text(logits, text, self.vocabulary, frame_seconds=self.frame_seconds, **options)
        return fit_to_sound(transcript, spectrum, self.frame_seconds)

    def _listen(self, audio: Audio) -> tuple[Floats, Spectrum]:
        network = self._network
        if isinstance(audio, str | os.PathLike):
            with Recording(audio) as recording:
                return self._listen(Blocks(f"the sound of {audio}", recording.samples(network.rate)))
        if not isinstance(audio, Blocks):
            if not isinstance(audio, tuple) or len(audio) != 2:
                raise TypeError(f"audio must be a path or a tuple (samples, rate), got a {type(audio).__name__}")
            audio = Blocks("the sound", resample(*audio, network.rate))

        spectrum, parts = Spectrum(network.rate), []
        for logits in run_in_chunks(_measured(audio, spectrum), network.run, network.rate, network.hop):
            parts.append(logits)
            audio.advance(len(logits) * self.frame_seconds)
        if not sum(map(len, parts)):
            raise ValueError(f"{audio.name} is shorter than a frame, {self.frame_seconds:g} s")
        return np.concatenate(parts), spectrum


def _measured(audio: Blocks, spectrum: Spectrum) -> Iterator[Floats]:
    for block in audio.samples:
        if not np.isfinite(block).all():
            raise ValueError(f"{audio.name} holds NaN or infinity")
        spectrum.add(block)
        yield block


def find_model(name: str | os.PathLike[str]) -> str:
    """A folder's whole path, so that another process finds it, or else the name on the Hub."""
    if Path(name).is_dir():
        return str(Path(name).resolve())
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise FileNotFoundError(f"there is no folder {name} for the model")
    return name


def last_change(name: str) -> int:
    """When a file of a model's folder was last written."""
    files = [*Path(name).glob("*"), *Path(name).glob("language_model/*")]
    return max((path.stat().st_mtime_ns for path in files if path.is_file()), default=0)


def _load(name: str, device: str | None, language: str | None, _: int = 0) -> "Network":
    from ._network import Network  # PyTorch and transformers take seconds to import

    return Network(name, device, language)


_LOADING, _load_once = threading.Lock(), lru_cache(maxsize=2)(_load)
