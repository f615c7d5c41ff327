"""Time `PrefixScorer` against ESPnet's prefix scorer, on the same steps and inside ESPnet's own search."""

import logging
import re

import numpy as np
import torch
from espnet.nets.batch_beam_search import BatchBeamSearch
from espnet.nets.ctc_prefix_score import CTCPrefixScoreTH
from espnet.nets.scorers.ctc import CTCPrefixScorer
from espnet2.asr.ctc import CTC
from espnet2.asr.decoder.transformer_decoder import TransformerDecoder
from shapes import DOCS, describe_machine, publish, side_by_side, significant, table

import ctcfast

FRAMES, STEPS, BEAM, SHORTLIST, WIDTH = 250, 40, 10, 15, 256  # ESPnet shortlists 1.5 times the beam


def encoded(classes):
    """A CTC head, and an encoder's output in which it finds a fairly sure spike for each step."""
    torch.manual_seed(0)
    ctc, path = CTC(classes, WIDTH).eval(), torch.zeros(FRAMES, dtype=int)
    torch.nn.init.normal_(ctc.ctc_lo.weight, std=WIDTH**-0.5)
    path[torch.randperm(FRAMES)[:STEPS]] = torch.randint(1, classes - 1, (STEPS,))
    return ctc, 16 * ctc.ctc_lo.weight[path] + 2 * torch.randn(FRAMES, WIDTH)


def steps_of_a_search(logits, shortlist):
    """For each step its prefixes, their candidates, and the entries of their scores that go on."""
    scorer, classes = ctcfast.PrefixScorer(logits), logits.shape[1]
    prefixes, totals = torch.zeros(BEAM, 0, dtype=int), torch.tensor([0] + [-torch.inf] * (BEAM - 1))
    for _ in range(STEPS):
        scores = torch.from_numpy(scorer.next_scores(prefixes))
        scores[:, [0, -1]] = -torch.inf
        totals, chosen = (totals[:, None] + scores).ravel().topk(BEAM)
        yield prefixes, scores.topk(shortlist).indices if shortlist else None, chosen
        prefixes = torch.cat([prefixes[chosen // classes], chosen[:, None] % classes], 1)


def scorer_of_the_recipe():
    names, page = {}, (DOCS / "joint-decoding.md").read_text("utf-8")
    exec(re.search(r"(?s)## ESPnet\n.*?```python\n(.*?)```", page)[1], names)
    return names["CTCPrefixScorer"]


def step_row(recipe, classes, shortlist):
    ctc, hidden = encoded(classes)
    logits = ctc.ctc_lo(hidden)
    steps = list(steps_of_a_search(logits, shortlist))
    with_start = [torch.nn.functional.pad(prefixes, (1, 0), value=classes - 1) for prefixes, _, _ in steps]
    ctc.ctc_lo.forward = lambda _: logits  # no scorer is timed with the head

    def alone():
        scorer = ctcfast.PrefixScorer(logits)
        for prefixes, candidates, _ in steps:
            scorer.next_scores(prefixes, candidates=candidates)

    def ours():
        scorer = recipe(ctc, classes - 1)
        scorer.batch_init_state(hidden)
        for prefixes, (_, candidates, _) in zip(with_start, steps, strict=True):
            scores, _ = scorer.batch_score_partial(prefixes, candidates, None, hidden)
        return scores

    def theirs():
        scorer, state = CTCPrefixScoreTH(logits.log_softmax(1)[None], [FRAMES], 0, classes - 1), None
        for prefixes, (_, candidates, chosen) in zip(with_start, steps, strict=True):
            scores, state = scorer(prefixes, state, candidates)
            state = scorer.index_select_state(state, chosen[None])
        return scores

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-6, atol=1e-3)
    times = side_by_side({"alone": alone, "ours": ours, "theirs": theirs}, rounds=3)
    return {
        "Classes": classes,
        "Scored": shortlist or "all",
        "ESPnet, ms a step": significant(1e3 * times["theirs"] / STEPS),
        "The recipe, ms a step": significant(1e3 * times["ours"] / STEPS),
        "The recipe, times as fast": f"{times['theirs'] / times['ours']:.0f}",
        "`PrefixScorer` alone, times as fast": f"{times['theirs'] / times['alone']:.0f}",
    }


def search_row(recipe, classes, weight):
    ctc, hidden = encoded(classes)
    decoder, end = TransformerDecoder(classes, WIDTH).eval(), classes - 1

    def search_with(scorer):
        scorers, weights = {"decoder": decoder, "ctc": scorer(ctc, end)}, {"decoder": 1 - weight, "ctc": weight}
        shortlist_by = None if weight == 1 else "full"
        search = BatchBeamSearch(scorers, weights, BEAM, classes, end, end, pre_beam_score_key=shortlist_by)
        return lambda: search(hidden, maxlenratio=-STEPS)[0].yseq.tolist()

    searches = {"ours": search_with(recipe), "theirs": search_with(CTCPrefixScorer)}
    assert searches["ours"]() == searches["theirs"]()
    times = side_by_side(searches, rounds=3)
    return {
        "Classes": classes,
        "CTC's weight": weight,
        "With ESPnet's scorer, seconds": significant(times["theirs"]),
        "With ctcfast's, seconds": significant(times["ours"]),
        "Times as fast": significant(round(times["theirs"] / times["ours"], 2)),
    }


@torch.no_grad()
def main():
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)  # which ctcfast follows
    recipe = scorer_of_the_recipe()
    rows = [step_row(recipe, classes, shortlist) for classes in (500, 5000) for shortlist in (None, SHORTLIST)]
    publish("prefix steps", f"{describe_machine()}\n\n{table(rows)}")
    rows = [search_row(recipe, classes, weight) for classes in (500, 5000) for weight in (0.3, 1)]
    publish("prefix searches", table(rows))


if __name__ == "__main__":
    main()
