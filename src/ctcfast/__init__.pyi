# What a type checker sees: how each function's result follows from the type of its logits.
from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypedDict, TypeVar, overload, type_check_only

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Never, Unpack

from ._alignment import Alignment as Alignment, Word as Word
from ._arguments.arrays import Array, Floats, Integers
from ._arguments.options import Aggregate, ReductionName
from ._config import __version__ as __version__, show_config as show_config
from ._decoding.decoder import Decoder as Decoder, _AnyArray, _Lengths, _Logits, _Ragged
from ._decoding.edits import EditScores as EditScores, edit_scores as edit_scores
from ._decoding.hypothesis import Hypothesis as Hypothesis
from ._decoding.language_model import NGramModel as NGramModel
from ._decoding.prefixes import PrefixScorer as PrefixScorer
from ._decoding.stream import Stream as Stream
from ._graph import TargetGraph as TargetGraph, Targets
from ._transcripts.align import align_text as align_text
from ._transcripts.records import Segment as Segment, Transcript as Transcript
from ._vocabulary import Vocabulary as Vocabulary

_Float: TypeAlias = np.floating[Any]

# An array of unknown rank fits several overloads. With type variables mypy takes the first; without, it gives Any.
_Unranked = TypeVar("_Unranked", bound=np.ndarray[tuple[Never], Any])
_Item = TypeVar("_Item", bound=np.ndarray[tuple[int, int], Any] | Sequence[Sequence[float]])
_Batch = TypeVar("_Batch", bound=np.ndarray[tuple[int, int, int], Any] | Sequence[_AnyArray])

class _CupyArray(Protocol):  # CuPy has no types, so its results are Any
    def get(self) -> Array: ...

# Where the type doesn't tell one item from a batch, the result may be used as either.
@type_check_only
class _AlignmentOrList(Alignment, list[Alignment]): ...

class _Options(TypedDict, total=False):
    blank: SupportsIndex
    use_softmax: bool
    batch_first: bool
    num_threads: int | None

class _LossOptions(_Options, total=False):
    zero_infinity: bool
    weights: ArrayLike | None
    delay_penalty: float
    check_labels: bool

class _GradOptions(_LossOptions, total=False):
    out: Array | None

@overload
def ctc_loss(logits: _CupyArray, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
             *, reduction: ReductionName = "none", **options: Unpack[_LossOptions]) -> Any: ...
@overload
def ctc_loss(logits: _Logits, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
             *, reduction: Aggregate, **options: Unpack[_LossOptions]) -> _Float: ...
@overload
def ctc_loss(logits: _Batch, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
             *, reduction: Literal["none"] = "none", **options: Unpack[_LossOptions]) -> Floats: ...
@overload
def ctc_loss(logits: _Item, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
             *, reduction: ReductionName = "none", **options: Unpack[_LossOptions]) -> _Float: ...
@overload
def ctc_loss(logits: _Logits, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
             *, reduction: ReductionName = "none", **options: Unpack[_LossOptions]) -> Floats: ...

@overload
def ctc_loss_and_grad(logits: _CupyArray, targets: Targets, input_lengths: _Lengths = None,
                      target_lengths: _Lengths = None, *, reduction: ReductionName = "none",
                      **options: Unpack[_GradOptions]) -> tuple[Any, Any]: ...
@overload
def ctc_loss_and_grad(logits: _Ragged, targets: Targets, input_lengths: _Lengths = None,
                      target_lengths: _Lengths = None, *, reduction: Aggregate,
                      **options: Unpack[_GradOptions]) -> tuple[_Float, list[Floats]]: ...
@overload
def ctc_loss_and_grad(logits: _Ragged, targets: Targets, input_lengths: _Lengths = None,
                      target_lengths: _Lengths = None, *, reduction: Literal["none"] = "none",
                      **options: Unpack[_GradOptions]) -> tuple[Floats, list[Floats]]: ...
@overload
def ctc_loss_and_grad(logits: _Logits, targets: Targets, input_lengths: _Lengths = None,
                      target_lengths: _Lengths = None, *, reduction: Aggregate,
                      **options: Unpack[_GradOptions]) -> tuple[_Float, Floats]: ...
@overload
def ctc_loss_and_grad(logits: _Batch, targets: Targets, input_lengths: _Lengths = None,
                      target_lengths: _Lengths = None, *, reduction: Literal["none"] = "none",
                      **options: Unpack[_GradOptions]) -> tuple[Floats, Floats]: ...
@overload
def ctc_loss_and_grad(logits: _Item, targets: Targets, input_lengths: _Lengths = None,
                      target_lengths: _Lengths = None, *, reduction: ReductionName = "none",
                      **options: Unpack[_GradOptions]) -> tuple[_Float, Floats]: ...
@overload
def ctc_loss_and_grad(logits: _Logits, targets: Targets, input_lengths: _Lengths = None,
                      target_lengths: _Lengths = None, *, reduction: ReductionName = "none",
                      **options: Unpack[_GradOptions]) -> tuple[Floats, Floats]: ...

@overload
def forced_align(logits: _Unranked, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
                 *, skip_infeasible: Literal[False] = False, **options: Unpack[_Options]) -> _AlignmentOrList: ...
@overload
def forced_align(logits: _Batch, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None, *,
                 skip_infeasible: Literal[False] = False, **options: Unpack[_Options]) -> list[Alignment]: ...
@overload
def forced_align(logits: _Item, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None, *,
                 skip_infeasible: Literal[False] = False, **options: Unpack[_Options]) -> Alignment: ...
@overload
def forced_align(logits: _Logits, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
                 *, skip_infeasible: Literal[False] = False, **options: Unpack[_Options]) -> _AlignmentOrList: ...
@overload
def forced_align(logits: _Batch, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None, *,
                 skip_infeasible: bool, **options: Unpack[_Options]) -> list[Alignment | None]: ...
@overload
def forced_align(logits: _Item, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None, *,
                 skip_infeasible: bool, **options: Unpack[_Options]) -> Alignment | None: ...
@overload
def forced_align(logits: _Logits, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
                 *, skip_infeasible: bool, **options: Unpack[_Options]) -> list[Alignment | None]: ...

@overload
def posteriors(logits: _CupyArray, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
               **options: Unpack[_Options]) -> Any: ...
@overload
def posteriors(logits: _Ragged, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
               **options: Unpack[_Options]) -> list[Floats]: ...
@overload
def posteriors(logits: _Logits, targets: Targets, input_lengths: _Lengths = None, target_lengths: _Lengths = None,
               **options: Unpack[_Options]) -> Floats: ...

@overload
def greedy_decode(logits: _Ragged, input_lengths: _Lengths = None, *, blank: SupportsIndex = 0) -> list[Integers]: ...
@overload
def greedy_decode(logits: _Logits, input_lengths: int | None = None, *, blank: SupportsIndex = 0) -> Integers: ...
@overload
def greedy_decode(logits: _Logits, input_lengths: _Lengths = None, *, blank: SupportsIndex = 0,
                  batch_first: bool | None = None) -> list[Integers]: ...

@overload
def greedy_align(logits: _Ragged, input_lengths: _Lengths = None, *, blank: SupportsIndex = 0,
                 use_softmax: bool = True) -> list[Alignment]: ...
@overload
def greedy_align(logits: _Logits, input_lengths: int | None = None, *, blank: SupportsIndex = 0,
                 use_softmax: bool = True) -> Alignment: ...
@overload
def greedy_align(logits: _Logits, input_lengths: _Lengths = None, *, blank: SupportsIndex = 0,
                 use_softmax: bool = True, batch_first: bool | None = None) -> list[Alignment]: ...

def score_candidates(logits: ArrayLike, candidates: ArrayLike, *, blank: SupportsIndex = 0, use_softmax: bool = True,
                     num_threads: int | None = None) -> Floats: ...

@overload
def log_softmax(x: _CupyArray) -> Any: ...
@overload
def log_softmax(x: ArrayLike) -> Floats: ...

@overload
def min_frames(targets: Sequence[int], target_lengths: int | None = None) -> np.int64: ...
@overload
def min_frames(targets: ArrayLike, target_lengths: _Lengths = None) -> Integers: ...
