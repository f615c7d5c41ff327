"""A lexicon as it is given, and as the search follows it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from .._arguments.warn import warn
from .._text.letters import Letters
from .._text.tokens import nfc, read_strings
from .._vocabulary import Vocabulary
from .characters import JOINERS, Characters, Kind
from .forms import Forms
from .phrases import read_phrases, tidy

GivenLexicon: TypeAlias = Iterable[str] | Mapping[str, Iterable[Sequence[str]]]
Pronunciations: TypeAlias = dict[str, list[tuple[str, ...]]]
Lexicon: TypeAlias = tuple[str, ...] | Pronunciations

_FIRST_KEY = 0x10000  # in a pronunciation, each token is a character from here on
_AS_PHONES = ": for a model of phones, map each word to a list of spellings, such as [['R', 'EH', 'D']]"


class Entry(NamedTuple):
    form: str
    open_start: bool  # whether this end can do without a gap
    open_end: bool
    word: int | None = None  # that a pronunciation stands for


class Entries(NamedTuple):
    """As `Lexicon` in lexicon.hpp."""

    entries: list[Entry]
    keys: list[bytes]  # what each class writes, in the terms of the entries
    marks: Iterable[str] = ()
    joiners: Iterable[str] = ()


def read_lexicon(given: GivenLexicon) -> Lexicon:
    """A mapping to anything but lists, such as a `Counter`, is only its words."""
    lexicon: Lexicon
    if isinstance(given, Mapping) and any(map(_is_list, given.values())):
        lexicon = {}
        for word, spellings in zip(read_strings(given, "lexicon's words"), given.values(), strict=True):
            lexicon.setdefault(nfc(tidy(word)), []).extend(_read_spellings(word, spellings))
        if "" in lexicon:
            raise ValueError(f"lexicon has an empty word, spelt {lexicon['']}")
    else:
        lexicon = read_phrases(given, "lexicon")
    if not lexicon:
        raise ValueError("lexicon is empty: pass None to allow any word")
    return lexicon


def _is_list(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def _read_spellings(word: str, spellings: Iterable[Sequence[str]]) -> list[tuple[str, ...]]:
    listed = list(spellings) if isinstance(spellings, Iterable) else [spellings]
    if any(isinstance(each, str) or not isinstance(each, Iterable) for each in listed):
        raise TypeError(
            f"lexicon[{word!r}] must be a list of spellings, each a list of tokens, such as [['R', 'EH', 'D']], "
            f"got {spellings!r}"
        )
    return [tuple(read_strings(each, "the tokens of a spelling")) for each in listed]


def letters_of(pronunciations: Pronunciations) -> Letters:
    """The letters of the texts that the words make. Marks and digits count as letters, since no sound pays for them."""
    letters = Letters(Vocabulary(["", *sorted(set(" " + "".join(pronunciations)))], word_gap=" "))
    letters.written = set(filter(str.isalpha, letters.written))
    return letters


def build_entries(lexicon: Lexicon, letters: Letters) -> Entries:
    return _pronounced(lexicon, letters) if isinstance(lexicon, dict) else _written(lexicon, letters)


def _written(phrases: tuple[str, ...], letters: Letters) -> Entries:
    forms, characters = Forms(letters, phrases), Characters(letters)
    spelt = {
        phrase: forms.of(phrase) or forms.without_punctuation(phrase) | forms.without_punctuation(phrase, " ")
        for phrase in phrases
    }
    _check_left_out(
        [phrase for phrase, found in spelt.items() if not found], len(spelt), _AS_PHONES * (not any(spelt.values()))
    )
    listed = [form for found in spelt.values() for form in found]
    if letters.has_bytes:  # no key can stand for a character that comes in several tokens
        listed += [form.replace("'", "\u2019") for form in listed if "'" in form]
    is_open = {each: characters.kind_of(each) >= Kind.MODIFIER or each in JOINERS for each in set("".join(listed))}
    return Entries(
        [Entry(form, is_open[form[0]], is_open[form[-1]]) for form in listed],
        [_translated(piece, forms.keys) for piece in letters.pieces],
        marks={mark.translate(forms.keys) for mark in characters.kinds},
        joiners={JOINERS[each] for each in characters.joiners} - is_open.keys(),
    )


def _translated(piece: bytes, keys: dict[int, int]) -> bytes:
    return piece.decode(errors="surrogateescape").translate(keys).encode(errors="surrogateescape")


def _pronounced(pronunciations: Pronunciations, letters: Letters) -> Entries:
    tokens = [nfc(token) for token in letters.vocabulary]
    pieces = {token: piece for token, piece in zip(tokens, letters.pieces, strict=True) if piece}
    key_of = {token: chr(_FIRST_KEY + at) if piece.strip() else " " for at, (token, piece) in enumerate(pieces.items())}
    # Words need a gap between them if the vocabulary has one, unless a subword brings its own.
    needs_gap = " " in key_of.values() and not letters.unspaced
    spaced = {key_of[token]: piece for token, piece in pieces.items()}

    entries, left_out = [], []
    for word, (text, spellings) in enumerate(pronunciations.items()):
        keys = ([key_of.get(nfc(token), "") for token in spelling] for spelling in spellings)
        forms = {" ".join("".join(each).split()) for each in keys if all(each)} - {""}
        for form in sorted(forms):
            open_start = not needs_gap or spaced[form[0]].startswith(b" ")
            entries.append(Entry(form, open_start, not needs_gap or spaced[form[-1]].endswith(b" "), word))
        if not forms:
            left_out.append(text)
    lacking = {
        token for text in left_out for each in pronunciations[text] for token in each if nfc(token) not in key_of
    }
    _check_left_out(left_out, len(pronunciations), f": it lacks tokens such as {sorted(lacking)[:5]}" * bool(lacking))
    by_class = [key_of[token].encode() if piece else b"" for token, piece in zip(tokens, letters.pieces, strict=True)]
    return Entries(entries, by_class)


def _check_left_out(left_out: list[str], total: int, cause: str = "") -> None:
    if len(left_out) == total:
        raise ValueError(f"the vocabulary can spell none of the lexicon's words, such as {left_out[:5]}{cause}")
    if left_out:
        warn(f"the vocabulary can't spell {len(left_out):,} of the lexicon's words, such as {left_out[:5]}{cause}")
