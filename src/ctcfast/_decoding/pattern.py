"""A regular expression as a table that the search can follow a character at a time.

Python's `re` parses the expression and decides which characters each part matches, so a pattern means what it does to
`re.fullmatch`. The table is built here so that its size can be limited: a few characters can ask for 2^30 states.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import NamedTuple, TypeAlias, cast

from .._text.letters import Letters
from .characters import CharacterMap

# They are private to Python, so only `_Graph` uses them, and nothing imports them until there is a pattern.
_RE_MODULES = ("re._parser", "re._compiler") if sys.version_info >= (3, 11) else ("sre_parse", "sre_compile")

MAX_STATES = 10_000
_MAX_WORK = 3_000_000  # states visited in all

_Item: TypeAlias = tuple[object, object]  # an operator of the parsed expression, and its arguments
_Items: TypeAlias = Sequence[_Item]

_CHARACTER_OPERATORS = "LITERAL", "NOT_LITERAL", "IN", "ANY"
_UNSUPPORTED = {
    "ASSERT": "a look-ahead or look-behind",
    "ASSERT_NOT": "a look-ahead or look-behind",
    "AT": "a word boundary, or an anchor that isn't at its start or end",
    "GROUPREF": "a back-reference",
    "GROUPREF_EXISTS": "a conditional group",
}


class Automaton(NamedTuple):
    """As `Pattern` in pattern.hpp."""

    symbols: CharacterMap
    table: list[int]
    accepting: list[bool]


def read_pattern(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    if not isinstance(pattern.pattern if isinstance(pattern, re.Pattern) else pattern, str):
        raise TypeError(f"pattern must be a regular expression, as a string or compiled from one, got {pattern!r}")
    try:
        return re.compile(pattern)
    except RecursionError:
        raise _too_deep(pattern) from None
    except (re.error, OverflowError) as error:
        raise ValueError(f"pattern {pattern!r} is not a valid regular expression: {error}") from None


def build_automaton(pattern: re.Pattern[str], letters: Letters) -> Automaton:
    try:
        graph = _Graph(pattern, ignores_case=letters.has_one_case)
        characters = _all_characters() if letters.has_bytes else "".join(sorted(letters.characters | {"\0"}))
        symbols, signatures = _symbols(graph.tests, characters)
        table, accepting = _tabulate(graph, signatures, letters.table.merges_gaps)
    except ValueError as error:
        raise ValueError(f"pattern {pattern.pattern[:80]!r} {error}") from None
    except RecursionError:
        raise _too_deep(pattern) from None
    except (ImportError, AttributeError) as error:
        raise ImportError(f"pattern needs a parser that this Python's re lacks ({error}): use a lexicon") from error
    return Automaton(symbols, table, accepting)


class _Scope(NamedTuple):
    flags: int
    at_start: bool = False  # whether nothing can come before it, or after it
    at_end: bool = False


class _Graph:
    """The expression's positions, of which a text can be at several. It is built from the end backwards."""

    END = 0
    IS_SPACE, IS_WHITESPACE = range(2)  # the first of `tests`

    def __init__(self, pattern: re.Pattern[str], ignores_case: bool) -> None:
        self._parser, self._compiler = map(import_module, _RE_MODULES)
        self.tests = [re.compile(" +"), re.compile(r"\s+")]  # each matches a run of the characters that pass it
        self._test_numbers: dict[str, int] = {}
        self.test_of: list[int | None] = [None]  # by position: what it takes to go on, or None for nothing
        self.targets: list[list[int]] = [[]]
        self._work = 0
        parsed = self._parser.parse(pattern.pattern, pattern.flags)
        flags = parsed.state.flags | (re.IGNORECASE if ignores_case else 0)
        self.start = self._add_all(parsed, self.END, _Scope(flags, at_start=True, at_end=True))

    def _add_all(self, items: _Items, target: int, scope: _Scope) -> int:
        """The position from which `items` lead to `target`."""
        for at in reversed(range(len(items))):
            own = _Scope(scope.flags, scope.at_start and at == 0, scope.at_end and at == len(items) - 1)
            target = self._add(items[at], target, own)
        return target

    def reachable(self, positions: Iterable[int]) -> frozenset[int]:
        """Those of them, and of all that follow without a character, that take one or are the end."""
        seen = set(positions)
        waiting = list(seen)
        for position in waiting:
            if self.test_of[position] is None:
                waiting += [target for target in self.targets[position] if target not in seen]
                seen.update(self.targets[position])
        self.count_work(len(waiting))
        return frozenset(position for position in seen if self.test_of[position] is not None or position == self.END)

    def count_work(self, amount: int) -> None:
        self._work += amount
        if self._work > _MAX_WORK:
            raise _too_large()

    def _add(self, item: _Item, target: int, scope: _Scope) -> int:
        operator, arguments = str(item[0]), item[1]
        if operator in _CHARACTER_OPERATORS:
            return self._position(self._test(item, scope.flags), [target])
        if operator == "SUBPATTERN":
            _, added, removed, items = cast(tuple[object, int, int, _Items], arguments)
            flags = self._compiler._combine_flags(scope.flags, added, removed)
            return self._add_all(items, target, scope._replace(flags=flags))
        if operator == "BRANCH":
            _, branches = cast(tuple[object, list[_Items]], arguments)
            return self._position(None, [self._add_all(branch, target, scope) for branch in branches])
        if operator in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(*cast(tuple[int, int, _Items], arguments), target, _Scope(scope.flags))
        is_idle_start = scope.at_start and str(arguments).startswith("AT_BEGINNING")
        if operator == "AT" and (is_idle_start or (scope.at_end and str(arguments).startswith("AT_END"))):
            return target
        raise ValueError(f"holds {_UNSUPPORTED.get(operator, 'a construct')}, which a decoder can't follow")

    def _repeat(self, fewest: int, most: int, items: _Items, target: int, scope: _Scope) -> int:
        position = target
        if most == self._parser.MAXREPEAT:
            position = self._position(None, [target])
            self.targets[position].append(self._add_all(items, position, scope))
        else:
            for _ in range(most - fewest):
                position = self._position(None, [target, self._add_all(items, position, scope)])
        for _ in range(fewest):
            self.count_work(30)
            position = self._add_all(items, position, scope)
        return position

    def _position(self, test: int | None, targets: list[int]) -> int:
        if len(self.targets) > 10 * MAX_STATES:
            raise _too_large()
        self.test_of.append(test)
        self.targets.append(targets)
        return len(self.targets) - 1

    def _test(self, item: _Item, flags: int) -> int:
        number = self._test_numbers.setdefault(repr((item, flags)), len(self.tests))
        if number == len(self.tests):
            parser, state = self._parser, self._parser.State()
            state.flags = flags
            run = parser.MAX_REPEAT, (1, parser.MAXREPEAT, parser.SubPattern(state, [item]))
            self.tests.append(self._compiler.compile(parser.SubPattern(state, [run]), flags))
        return number


def _too_deep(pattern: str | re.Pattern[str]) -> ValueError:
    text = pattern if isinstance(pattern, str) else pattern.pattern
    return ValueError(f"pattern {text[:80]!r} nests its groups too deeply for a decoder")


def _too_large() -> ValueError:
    return ValueError(f"is too large: a decoder follows at most {MAX_STATES:,} states. A lexicon suits a long list")


@cache
def _all_characters() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))


def _symbols(tests: list[re.Pattern[str]], characters: str) -> tuple[CharacterMap, list[frozenset[int]]]:
    """Characters that pass the same tests are one symbol. Gives each character's symbol, and each symbol's tests."""
    changes: dict[int, set[int]] = {0: set()}
    for number, test in enumerate(tests):
        for match in test.finditer(characters):
            for edge in match.span():
                changes.setdefault(edge, set()).add(number)
    changes.pop(len(characters), None)
    symbols = CharacterMap([], [])
    numbers: dict[frozenset[int], int] = {}
    passed: frozenset[int] = frozenset()
    for edge in sorted(changes):
        passed ^= changes[edge]
        symbols.starts.append(ord(characters[edge]))
        symbols.values.append(numbers.setdefault(passed, len(numbers)))
    return symbols, list(numbers)


class _State(NamedTuple):
    positions: frozenset[int]
    accepting: bool
    is_empty: bool = False
    after_space: bool = False


def _tabulate(graph: _Graph, signatures: list[frozenset[int]], merges_gaps: bool) -> tuple[list[int], list[bool]]:
    """The table reads what tokens write, while the pattern is about the text: that has no spare gaps."""

    def follow(state: _State, passed: frozenset[int]) -> _State:
        is_gap, is_space = graph.IS_WHITESPACE in passed, merges_gaps and graph.IS_SPACE in passed
        if (is_gap and state.is_empty) or (is_space and state.after_space):
            return state
        graph.count_work(len(state.positions) // 8)
        positions = graph.reachable(graph.targets[at][0] for at in state.positions if graph.test_of[at] in passed)
        return _State(positions, state.accepting if is_gap else graph.END in positions, after_space=is_space)

    positions = graph.reachable([graph.start])
    states = [_State(positions, graph.END in positions, is_empty=True)]
    numbers = {states[0]: 0}
    table = []
    for state in states:
        graph.count_work(len(signatures))
        for passed in signatures:
            following = follow(state, passed)
            if following not in numbers and (following.positions or following.accepting):
                numbers[following] = len(states)
                states.append(following)
            table.append(numbers.get(following, -1))
        if len(states) > MAX_STATES:
            raise _too_large()
    return table, [state.accepting for state in states]
