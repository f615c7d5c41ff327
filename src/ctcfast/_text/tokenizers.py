"""Other libraries' tokenizers, each behind the same few questions. None of those libraries is imported."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, Protocol, cast

from .files import blank_among
from .pieces import Style, byte_of, utf8
from .tokens import SENTENCEPIECE_GAP, Entry, Tokens, entries_of

# Byte-level BPE writes a printable byte as its Latin-1 character, and the others in order from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = {0x100 + index: byte for index, byte in enumerate(_UNPRINTABLE)}
_BYTE_LEVEL_GAP = "\u0120"

# Tokens to put around another, to see what it adds in the middle of a text. No decoder changes digits.
_LEFT, _RIGHT = "00700", "00900"


class Description(NamedTuple):
    """`pieces` has what each of the tokens adds to a text."""

    tokens: Tokens
    pieces: list[bytes]
    blank: int | str | None
    style: Style


class Tokenizer(ABC):
    source: object  # what a pickle holds
    unknown: Entry | None

    @abstractmethod
    def split(self, text: str) -> list[int]:
        """The labels of a text, with no sentence marks."""

    @abstractmethod
    def describe(self) -> Description: ...


def read_tokenizer(source: object) -> Tokenizer:
    if hasattr(source, "convert_tokens_to_string"):
        return _Transformers(cast(_TransformersApi, source))
    if hasattr(source, "id_to_piece"):
        return _SentencePiece(cast(_SentencePieceApi, source))
    if hasattr(source, "get_added_tokens_decoder"):
        return _Bare(cast(_BareApi, source))
    hint = ": pass its .tokenizer" if hasattr(source, "tokenizer") else ""
    raise TypeError(
        f"tokenizer must be a Hugging Face tokenizer or a SentencePieceProcessor, got a {type(source).__name__}{hint}"
    )


class _SentencePieceApi(Protocol):
    def get_piece_size(self) -> int: ...
    def id_to_piece(self, label: int, /) -> str: ...
    def is_control(self, label: int, /) -> bool: ...
    def unk_id(self) -> int: ...
    def pad_id(self) -> int: ...
    def encode(self, text: str, /, **options: object) -> list[int]: ...


class _SentencePiece(Tokenizer):
    def __init__(self, processor: _SentencePieceApi) -> None:
        if not processor.get_piece_size():
            raise ValueError("the SentencePieceProcessor has no model loaded")
        self.source = self._processor = processor
        self.unknown = Entry(processor.id_to_piece(processor.unk_id()), processor.unk_id())

    def split(self, text: str) -> list[int]:
        return self._processor.encode(text, out_type=int, add_bos=False, add_eos=False, enable_sampling=False)

    def describe(self) -> Description:
        processor = self._processor
        tokens = [processor.id_to_piece(label) for label in range(processor.get_piece_size())]
        special = [token for label, token in enumerate(tokens) if processor.is_control(label)]
        special.append(tokens[processor.unk_id()])
        style = Style(word_gap=_gap_among(tokens, SENTENCEPIECE_GAP), special=tuple(special))
        padding = processor.pad_id() if processor.pad_id() >= 0 else None
        return Description(tokens, list(map(style.piece, tokens)), blank_among(tokens, padding), style)


class _AddedToken(Protocol):
    content: str


class _Decoder(Protocol):
    def decode(self, tokens: list[str], /) -> str: ...


class _Encoding(Protocol):
    ids: list[int]


class _BareApi(Protocol):
    """A `tokenizers.Tokenizer`, which is also the back end of most in `transformers`."""

    model: object
    pre_tokenizer: object
    decoder: _Decoder | None
    padding: Mapping[str, str] | None

    def get_vocab(self) -> dict[str, int]: ...
    def get_added_tokens_decoder(self) -> Mapping[int, _AddedToken]: ...
    def token_to_id(self, token: str, /) -> int | None: ...
    def encode(self, text: str, /, *, add_special_tokens: bool) -> _Encoding: ...
    def decode(self, labels: list[int], /, *, skip_special_tokens: bool) -> str: ...
    def no_padding(self) -> None: ...
    def no_truncation(self) -> None: ...


class _TransformersApi(Protocol):
    pad_token: str | None
    unk_token: str | None
    unk_token_id: int | None
    all_special_tokens: list[str]
    added_tokens_decoder: Mapping[int, _AddedToken]

    def get_vocab(self) -> dict[str, int]: ...
    def encode(self, text: str, /, *, add_special_tokens: bool, verbose: bool) -> list[int]: ...
    def decode(self, labels: list[int], /, *, skip_special_tokens: bool) -> str: ...
    def convert_tokens_to_string(self, tokens: list[str], /) -> str | Mapping[str, str]: ...


class _HuggingFace(Tokenizer):
    """There are too many kinds to list, so the style is found by asking the tokenizer to join tokens."""

    _tokenizer: _TransformersApi | _BareApi
    _backend: _BareApi | None
    _added: Mapping[int, _AddedToken]
    _declared_special: list[str]
    _pad_token: str | None

    @abstractmethod
    def _join(self, tokens: list[str]) -> str: ...

    def describe(self) -> Description:
        tokens = dict(sorted(self._tokenizer.get_vocab().items(), key=lambda entry: entry[1]))
        special, blank = self._special(tokens), blank_among(tokens, self._pad_token)
        if self._is_byte_level():
            style = Style(word_gap=_gap_among(tokens, _BYTE_LEVEL_GAP), special=special)
            return Description(tokens, self._byte_level_pieces(tokens), blank, style)

        delimiter = getattr(self._tokenizer, "word_delimiter_token", None)
        mark = getattr(self._backend and self._backend.model, "continuing_subword_prefix", None)
        if not mark and self._join([_LEFT, "##s"]) == _LEFT + "s":
            mark = "##"
        gap = None if mark else _gap_among(tokens, str(delimiter or SENTENCEPIECE_GAP))
        style = Style(word_gap=gap, special=special, continuation=mark or None)
        if self._backend and not self._backend.decoder and (mark or gap or " " in tokens):
            pieces = list(map(style.piece, tokens))  # with no decoder, it would print its marks
        else:
            tail = self._join([_LEFT, _RIGHT]).removeprefix(_LEFT)
            joined = (self._join([_LEFT, token, _RIGHT]).removeprefix(_LEFT).removesuffix(tail) for token in tokens)
            pieces = [byte_of(token) or utf8(text) for token, text in zip(tokens, joined, strict=True)]
        return Description(tokens, pieces, blank, style)

    def _special(self, tokens: dict[str, int]) -> tuple[str, ...]:
        """Those that it declares, and added tokens that it doesn't print, such as Whisper's times."""
        special = set(self._declared_special)
        for label, added in self._added.items():
            is_a_gap = not added.content.strip(SENTENCEPIECE_GAP).strip()
            if added.content in special or is_a_gap:
                continue
            if not self._tokenizer.decode([label], skip_special_tokens=True):
                special.add(added.content)
        special.discard(str(getattr(self._tokenizer, "word_delimiter_token", "")))
        return tuple(token for token in tokens if token in special)

    def _is_byte_level(self) -> bool:
        if self._backend and not self._backend.decoder:
            return "ByteLevel" in repr(self._backend.pre_tokenizer)
        return self._join(["\u00c3", "\u00a9"]) == "\u00e9"

    def _byte_level_pieces(self, tokens: dict[str, int]) -> list[bytes]:
        suffix = getattr(self._backend and self._backend.model, "end_of_word_suffix", None)
        pieces = []
        for token, label in entries_of(tokens):
            latin = (token.replace(suffix, " ") if suffix else token).translate(_TO_LATIN_1)
            is_plain = label in self._added or max(latin, default="") > "\xff"
            pieces.append(utf8(token) if is_plain else latin.encode("latin-1"))
        return pieces


class _Transformers(_HuggingFace):
    _tokenizer: _TransformersApi

    def __init__(self, tokenizer: _TransformersApi) -> None:
        self.source = self._tokenizer = tokenizer
        self._backend = getattr(tokenizer, "backend_tokenizer", None)
        self._added, self._declared_special = tokenizer.added_tokens_decoder, tokenizer.all_special_tokens
        self._pad_token = tokenizer.pad_token
        token, label = tokenizer.unk_token, tokenizer.unk_token_id
        self.unknown = Entry(token, label) if token and label is not None else _unknown_of(self._backend)

    def split(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _join(self, tokens: list[str]) -> str:
        if self._backend is not None and self._backend.decoder is None:  # transformers 4.46 would fail on that
            return " ".join(tokens)
        joined = self._tokenizer.convert_tokens_to_string(tokens)
        return joined if isinstance(joined, str) else joined["text"]


class _Bare(_HuggingFace):
    _tokenizer: _BareApi

    def __init__(self, tokenizer: _BareApi) -> None:
        self._pad_token = tokenizer.padding["pad_token"] if tokenizer.padding else None
        self.source = self._tokenizer = self._backend = copy.deepcopy(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._added, self._declared_special = tokenizer.get_added_tokens_decoder(), []
        self.unknown = _unknown_of(tokenizer)

    def split(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def _join(self, tokens: list[str]) -> str:
        decoder = self._tokenizer.decoder
        return decoder.decode(tokens) if decoder else " ".join(tokens)


def _unknown_of(backend: _BareApi | None) -> Entry | None:
    if backend is None:
        return None
    token = getattr(backend.model, "unk_token", None) or "<unk>"  # a unigram model doesn't tell
    label = backend.token_to_id(token)
    return None if label is None else Entry(token, label)


def _gap_among(tokens: Tokens, gap: str) -> str | None:
    return gap if any(token.startswith(gap) for token in tokens) else None
