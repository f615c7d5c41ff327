"""What each cue says for the first time. Layers show a text twice at once, and rolling captions show it again."""

from .._transcripts.syllables import has_spaceless
from .subtitles import OldCue

TOUCHING = 500  # milliseconds after a rolling cue, within which the next one starts
SHORTEST = 200  # milliseconds. Nobody says again what a shorter cue repeats.
ROLLING = 0.3  # the share of the cues that go on from the one before, in a file that rolls


def new_texts(cues: list[OldCue]) -> list[str]:
    rolled, before = [], None
    for cue in cues:
        rolled.append(_after_overlap(before, cue) if before else cue.text)
        before = cue if cue.text else before
    going_on = [
        cue.text.removesuffix(rest) for cue, rest in zip(cues, rolled, strict=True) if rest and rest != cue.text
    ]
    is_chance = len(going_on) == 1 and not going_on[0].endswith("\n")  # as in "No" and then "No, wait."
    rolls = not is_chance and len(going_on) >= ROLLING * max(sum(map(bool, rolled)) - 1, 1)

    texts: list[str] = []
    last_shown: dict[str, OldCue] = {}
    for cue, rest in zip(cues, rolled, strict=True):
        twin, last_shown[cue.text] = last_shown.get(cue.text), cue
        texts.append("" if twin and _is_layer(twin, cue) else rest if rolls else cue.text)
    return texts


def _after_overlap(before: OldCue, cue: OldCue) -> str:
    """The cue's text, less the last lines of the one before if it starts with those."""
    if not before.end or cue.start.time - before.end.time > TOUCHING:
        return cue.text
    lines, flat = before.text.split("\n"), cue.text.replace("\n", " ")
    for first in range(len(lines)):
        shown = " ".join(lines[first:])
        following = flat[len(shown) : len(shown) + 1]
        if flat.startswith(shown) and (not following.strip() or has_spaceless(following)):
            return cue.text[len(shown) :].strip()
    return cue.text


def _is_layer(twin: OldCue, cue: OldCue) -> bool:
    if not (twin.end and cue.end):
        return twin.start.time == cue.start.time
    is_brief = min(twin.end.time - twin.start.time, cue.end.time - cue.start.time) < SHORTEST
    return cue.start.time < twin.end.time - SHORTEST or (is_brief and cue.start.time <= twin.end.time)
