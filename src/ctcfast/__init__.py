"""Fast, exact Connectionist Temporal Classification."""

from ._alignment import Alignment, Word, forced_align, posteriors
from ._config import __version__, show_config
from ._decoding.candidates import score_candidates
from ._decoding.decoder import Decoder
from ._decoding.edits import EditScores, edit_scores
from ._decoding.greedy import greedy_align, greedy_decode
from ._decoding.hypothesis import Hypothesis
from ._decoding.language_model import NGramModel
from ._decoding.prefixes import PrefixScorer
from ._decoding.stream import Stream
from ._graph import TargetGraph
from ._loss import ctc_loss, ctc_loss_and_grad, log_softmax, min_frames
from ._transcripts.align import align_text
from ._transcripts.records import Segment, Transcript
from ._vocabulary import Vocabulary

__all__ = [
    "Alignment", "Decoder", "EditScores", "Hypothesis", "NGramModel", "PrefixScorer", "Segment", "Stream",
    "TargetGraph", "Transcript", "Vocabulary", "Word", "__version__", "align_text", "ctc_loss", "ctc_loss_and_grad",
    "edit_scores", "forced_align", "greedy_align", "greedy_decode", "log_softmax", "min_frames", "posteriors",
    "score_candidates", "show_config",
]  # fmt: skip
