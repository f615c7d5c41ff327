"""Time `edit_scores`, and compare how well it and `forced_align` find a wrong letter in real speech's text."""

import string
from functools import partial

import numpy as np
import prompts
from shapes import describe_machine, publish, seconds, side_by_side, significant, table
from sklearn.metrics import average_precision_score

import ctcfast

FAULTS, TRIALS = ("changed", "added", "doubled", "dropped"), 10  # the latter for each recording and fault


def speed_row(name, logits, target):
    """`score_candidates` gets only the substitutions and deletions, which are half of the edits."""
    frames, classes = logits.shape
    texts = np.tile(np.asarray(target, np.int32), (len(target), classes, 1))
    for at in range(len(target)):
        texts[at, :, at] = range(classes)
        texts[at, 0] = [*np.delete(target, at), -1]
    texts = texts.reshape(-1, len(target))
    functions = {
        "edits": lambda: ctcfast.edit_scores(logits, target, num_threads=1),
        "candidates": lambda: ctcfast.score_candidates(logits, texts, num_threads=1),
    }
    np.testing.assert_allclose(functions["edits"]().substitutions.ravel(), functions["candidates"](), 1e-5, 1e-3)
    times = side_by_side(functions, rounds=5)
    return {
        "Logits": name,
        "T, V, L": f"{frames}, {classes}, {len(target)}",
        "`edit_scores`, ms": significant(1e3 * times["edits"]),
        "`score_candidates`, ms": significant(1e3 * times["candidates"]),
        "Times as fast": f"{times['candidates'] / times['edits']:.0f}",
    }


def speed(items, targets):
    rng, rows = np.random.default_rng(0), []
    for duration in 3, 12, 30:
        at = np.argmin([abs(len(item) - 50 * duration) for item in items])
        rows.append(speed_row(f"{len(items[at]) / 50:.0f} s of speech", items[at], targets[at]))
    for frames, classes, labels in (150, 40, 40), (250, 500, 40), (250, 5000, 40):
        logits = rng.standard_normal((frames, classes), np.float32)
        rows.append(speed_row("Random", logits, rng.integers(1, classes, labels)))
    return f"{describe_machine()}\n\n{table(rows)}"


def slow_cases(items, targets):
    rng, functions = np.random.default_rng(0), {}
    plain, texts = rng.standard_normal((250, 500), np.float32), rng.integers(1, 250, (10, 40))

    def search(logits):
        scorer = ctcfast.PrefixScorer(logits, num_threads=1)
        return [scorer.next_scores(texts[:, :length]) for length in range(40)]

    for mask in 0, -np.inf, -1e4:
        logits = plain + np.repeat(np.float32([0, mask]), 250)
        functions["PrefixScorer", mask] = partial(search, logits)
        functions["edit_scores", mask] = partial(ctcfast.edit_scores, logits, texts[0], num_threads=1)
    times, names = side_by_side(functions), ("PrefixScorer", "edit_scores")
    rows = [
        {"Half of 500 classes are masked by": f"{mask:g}"}
        | {f"`{name}`, times as long": f"{times[name, mask] / times[name, 0]:.1f}" for name in names}
        for mask in (-np.inf, -1e4)
    ]
    logits, target = np.concatenate(items), np.concatenate(targets)
    taken = seconds(lambda: ctcfast.edit_scores(logits, target, num_threads=1))
    return f"{table(rows)}\n\nAll the prompts as one item of {len(logits) / 3000:.0f} minutes take {taken:.1f} seconds."


def with_fault(target, fault, letters, rng):
    """The faulty text, where its fault is, and the label that belongs there, or 0 for none."""
    at = rng.choice(np.flatnonzero(np.isin(target, letters)))
    letter = rng.choice(np.setdiff1d(letters, target[max(at - 1, 0) : at + 2]))
    if fault == "added":
        return np.insert(target, at, letter), at, 0
    if fault == "doubled":
        return np.insert(target, at, target[at]), at, 0
    if fault == "dropped":
        return np.delete(target, at), at, target[at]
    return np.r_[target[:at], letter, target[at + 1 :]], at, target[at]


def edited(text, at, label, is_insertion):
    return [*text[:at], *([label] if label else []), *text[at if is_insertion else at + 1 :]]


def with_the_best_edit(edits):
    is_insertion = edits.insertions.max() > edits.substitutions.max()
    scores = edits.insertions if is_insertion else edits.substitutions
    return edited(edits.target, *np.unravel_index(scores.argmax(), scores.shape), is_insertion)


def aligned_confidences(alignment, of_gaps):
    """The labels' own confidences, and the least likely frame on the path from one neighbour to the other."""
    tokens, frames = alignment.tokens, np.exp(alignment.frame_scores)
    starts, ends = np.r_[0, tokens.start, len(frames)], np.r_[0, tokens.end, len(frames)]
    if of_gaps:
        padded = np.r_[1, tokens.confidence, 1]
        own, spans = np.minimum(padded[:-1], padded[1:]), zip(starts[:-1], ends[1:], strict=True)
    else:
        own, spans = tokens.confidence, zip(ends[:-2], starts[2:], strict=True)
    return own, [frames[start:end].min() for start, end in spans]


def detection_row(items, targets, fault, letters):
    rng, is_faulty, confidences, mended = np.random.default_rng(0), [], [], []
    for item, target in list(zip(items, targets, strict=True)) * TRIALS:
        text, at, right = with_fault(target, fault, letters, rng)
        edits, of_gaps = ctcfast.edit_scores(item, text), fault == "dropped"
        ours = edits.gap_confidence if of_gaps else edits.confidence
        found = np.column_stack([ours, *aligned_confidences(ctcfast.forced_align(item, text), of_gaps)])
        # A double letter's fault can be mended in two places. The more doubtful of those counts, and the other doesn't.
        near = range(max(at - 2, 0), min(at + 3, len(ours)))
        places = [n for n in near if edited(text, n, right, of_gaps) == target.tolist()]
        confidences += [found[places].min(axis=0, keepdims=True), np.delete(found, places, axis=0)]
        is_faulty += [[True], [False] * (len(found) - len(places))]
        mended.append(with_the_best_edit(edits) == target.tolist())
    names = "`edit_scores`", "`forced_align`'s confidences", "`forced_align`'s worst frame"
    columns = zip(names, np.concatenate(confidences).T, strict=True)
    row = {name: f"{average_precision_score(np.concatenate(is_faulty), -found):.2f}" for name, found in columns}
    return row | {"The best edit restores the text": f"{np.mean(mended):.0%}"}


def false_alarm_row(items, targets):
    found = [ctcfast.edit_scores(item, target).confidence < 0.5 for item, target in zip(items, targets, strict=True)]
    return {
        "Labels below 0.5": f"{np.concatenate(found).mean():.1%}",
        "Texts with such a label": f"{np.mean(list(map(np.any, found))):.0%}",
    }


def main():
    vocabulary, texts, speech = prompts.from_command_line(__doc__)
    targets, letters = list(map(vocabulary.encode, texts)), list(map(list(vocabulary).index, string.ascii_uppercase))
    publish("edit speed", speed(speech["clean"], targets))
    publish("slow edits", slow_cases(speech["clean"], targets))
    rows = [
        {"Speech": kind, "A letter was": fault, **detection_row(items, targets, fault, letters)}
        for kind, items in speech.items()
        for fault in FAULTS
    ]
    publish("wrong letters", table(rows))
    rows = [{"Speech": kind, **false_alarm_row(items, targets)} for kind, items in speech.items()]
    publish("false alarms", table(rows))


if __name__ == "__main__":
    main()
