"""The metrics alone, and the scorer inside scikit-learn's model selection."""

import pickle
import tracemalloc
from types import SimpleNamespace

import jiwer
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from reference import by_recursion, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_validate, learning_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ctcfast import Decoder, Vocabulary, ctc_loss, greedy_decode
from ctcfast.metrics import ctc_log_loss, ctc_scorer, label_error_rate, word_error_rate

RNG = np.random.default_rng(0)
VOCABULARY = Vocabulary("ab|_", blank="_", word_gap="|")
TEXTS = ["a b", "abba", "b", "ab ab", "", "bb a", "a", "ba b"]
LABELS = [VOCABULARY.encode(text) for text in TEXTS]
FRAMES = np.array([3 * len(text) + 2 for text in TEXTS])
WEIGHTS = np.array([1, 2, 0, 3, 1, 1, 4, 2])
X = [
    3 * np.eye(4)[[3, 3, *np.c_[y, y, [3] * len(y)].ravel().astype(int)]] + 1.5 * RNG.standard_normal((n, 4))
    for y, n in zip(LABELS, FRAMES, strict=True)
]
PADDED = np.stack([np.pad(x, [(0, 17 - len(x)), (0, 0)], constant_values=np.nan) for x in X])
FOLDS = [np.arange(4), np.arange(4, 8)]


def per_label(temperature=1):
    return np.array([by_recursion(x / temperature, y, 3)[0] / max(len(y), 1) for x, y in zip(X, LABELS, strict=True)])


class Logits(BaseEstimator):
    def __init__(self, temperature=1):
        self.temperature = temperature

    def fit(self, X, y, sample_weight=None):
        self.fitted_ = True
        return self

    def decision_function(self, X):
        return X / self.temperature if isinstance(X, np.ndarray) else [x / self.temperature for x in X]


class LogProbabilities(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict_log_proba(self, X):
        return [log_softmax(x) for x in X]


class Probabilities(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.arange(X[0].shape[1])
        return self

    def predict_proba(self, X):
        return [np.exp(log_softmax(x)) for x in X]


def test_error_rates_match_jiwer():
    truth, heard = (
        [" ".join(RNG.choice(["a", "to", "two", "tot"], RNG.integers(1, 9))) + "\n" for _ in range(40)] for _ in "12"
    )
    assert word_error_rate(truth, heard) == pytest.approx(jiwer.wer(truth, heard))
    assert label_error_rate(truth, heard) == pytest.approx(jiwer.cer(truth, heard))
    assert word_error_rate([text.split() for text in truth], [text.split() for text in heard]) == word_error_rate(
        truth, heard
    )


def test_error_rates_of_other_forms():
    assert label_error_rate(np.array([[1, 2, 3], [0, -100, -100]]), [np.array([1, 3]), [0, -1]]) == 1 / 4
    assert label_error_rate(["caf\u00e9"], np.array(["cafe\u0301"])) == 0
    assert word_error_rate([["caf\u00e9"], []], [("cafe\u0301",), []]) == 0
    assert word_error_rate(pd.DataFrame({"text": ["a b", "c"]}), ["a", "c"]) == 1 / 3
    assert word_error_rate("one two", "one\u00a0too") == 1 / 2
    assert label_error_rate(["", ""], ["ab", ""]) == 2
    assert label_error_rate(["ab", "c"], ["a", "c"], sample_weight=[0.01, 0.02]) == pytest.approx(1 / 4)


@pytest.mark.parametrize(
    "y_true",
    [
        TEXTS,
        np.array(TEXTS),
        pd.Series(TEXTS, range(8, 0, -1)),
        pd.DataFrame({"text": TEXTS}),
        LABELS,
        pd.Series([y.tolist() for y in LABELS], range(10, 18)),
        np.stack([np.pad(y, (0, 5 - len(y)), constant_values=-100) for y in LABELS]),
    ],
)
def test_forms_of_the_log_loss(y_true):
    want = pytest.approx(per_label().mean())
    for y_pred in (X, pd.Series(X, range(10, 18)), [x.tolist() for x in X]):
        assert ctc_log_loss(y_true, y_pred, vocabulary=VOCABULARY) == want
    assert ctc_log_loss(y_true, PADDED, input_lengths=pd.Series(FRAMES, range(10, 18)), vocabulary=VOCABULARY) == want


@pytest.mark.parametrize("reduction", ["sum", "mean", "batch_mean", "frame_mean", "label_mean"])
def test_a_weight_is_a_count(reduction):
    listed = np.repeat(np.arange(8), WEIGHTS)
    want = ctc_loss([X[i] for i in listed], [LABELS[i] for i in listed], blank=3, reduction=reduction)
    spoilt = [x if weight else x * np.nan for x, weight in zip(X, WEIGHTS, strict=True)]
    assert ctc_log_loss(LABELS, spoilt, blank=-1, reduction=reduction, sample_weight=WEIGHTS) == pytest.approx(want)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ctc_log_loss([[1], [1, 1]], np.zeros((2, 2, 3))), ValueError, "item 1 .* need 3 frames, but it has 2"),
        (lambda: ctc_log_loss([[1]], np.full((1, 2, 3), np.nan)), ValueError, "item 0 has a NaN loss"),
        (lambda: ctc_log_loss([[1]], np.array([[[0, -1e9]]])), ValueError, "item 0 .* masked"),
        (lambda: ctc_log_loss(LABELS, X, reduction="none"), ValueError, "can't be 'none'"),
        (lambda: ctc_log_loss(TEXTS, X), TypeError, "pass a vocabulary"),
        (lambda: ctc_log_loss(TEXTS, X, vocabulary="_ab"), TypeError, "must be a ctcfast.Vocabulary"),
        (lambda: ctc_log_loss(["a", "A"], X[:2], vocabulary=VOCABULARY), ValueError, "item 1 of y_true: .*'A'"),
        (lambda: ctc_log_loss(TEXTS, X, vocabulary=VOCABULARY, blank=0), ValueError, "vocabulary's blank is class 3"),
        (lambda: ctc_log_loss(LABELS, X), ValueError, "y_true: label 0 .* is the blank: if it is padding, pad"),
        (lambda: ctc_log_loss(LABELS, PADDED.swapaxes(0, 1)), ValueError, "swap its first two axes"),
        (lambda: ctc_log_loss(LABELS, PADDED[:, 0]), ValueError, r"y_pred must be \(B, T, V\)"),
        (lambda: ctc_log_loss([1, 2], X[:2]), ValueError, "a sequence or a string for each item"),
        (lambda: label_error_rate(["a", np.nan], ["a", "b"]), TypeError, "item 1 is nan"),
        (lambda: label_error_rate(["a"], [[1]]), TypeError, "decode or encode"),
        (lambda: label_error_rate([["a"]], [[97]]), TypeError, "decode or encode"),
        (lambda: label_error_rate([["a"], [1]], [[], []]), TypeError, r"item 1 is \[1\]"),
        (lambda: label_error_rate([["a"], None], [[], []]), ValueError, "item 1 is None"),
        (lambda: ctc_scorer(blank="_"), TypeError, "blank"),
        (lambda: label_error_rate(["a"], ["a", "b"]), ValueError, "y_true has 1 items, but y_pred has 2"),
        (lambda: label_error_rate([], []), ValueError, "no items"),
        (lambda: label_error_rate(["a"], ["a"], sample_weight=[-1]), ValueError, r"sample_weight\[0\] = -1"),
        (lambda: label_error_rate(["a"], ["a"], sample_weight=[0]), ValueError, "0 for every item"),
        (lambda: ctc_scorer("wer"), ValueError, "'word_error_rate', got 'wer'"),
        (lambda: ctc_scorer("word_error_rate"), ValueError, "needs a vocabulary"),
        (lambda: ctc_scorer(response_method="predict"), ValueError, "response_method must be"),
        (lambda: ctc_scorer()(BaseEstimator(), X, LABELS), AttributeError, "has no decision_function or"),
        (lambda: ctc_scorer().set_score_request(sample_weight=True), RuntimeError, "enable_metadata_routing"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("estimator", [Logits(), LogProbabilities(), Probabilities()])
def test_cross_validation_with_each_response_method(estimator):
    scoring = {
        name: ctc_scorer(name, vocabulary=VOCABULARY) for name in ("log_loss", "label_error_rate", "word_error_rate")
    }
    scores = cross_validate(
        estimator, X, TEXTS, cv=KFold(2), scoring=pickle.loads(pickle.dumps(scoring)), error_score="raise"
    )
    texts, heard = np.array(TEXTS), np.array([VOCABULARY.decode(y) for y in greedy_decode(X, blank=3)])
    assert_allclose(-scores["test_log_loss"], [per_label()[fold].mean() for fold in FOLDS])
    for name, rate in [("test_label_error_rate", label_error_rate), ("test_word_error_rate", word_error_rate)]:
        assert scores[name].any()
        assert_allclose(-scores[name], [rate(texts[fold], heard[fold]) for fold in FOLDS])


@pytest.mark.parametrize("metric", ["log_loss", "label_error_rate", "word_error_rate"])
def test_the_truth_of_an_item_without_weight_is_not_read(metric):
    scorer = ctc_scorer(metric, vocabulary=VOCABULARY)
    for truth, junk in [(TEXTS, "?"), (LABELS, [3, 99])]:
        spoilt = [y if weight else junk for y, weight in zip(truth, WEIGHTS, strict=True)]
        assert scorer(Logits(), X, spoilt, sample_weight=WEIGHTS) == scorer(Logits(), X, truth, sample_weight=WEIGHTS)


def test_a_predicted_class_without_a_token_is_one_error():
    assert ctc_scorer("label_error_rate", vocabulary=VOCABULARY)(Logits(), [np.eye(6)[[0, 5]]], ["ab"]) == -1 / 2


def test_two_classes_keep_their_axis():
    x = [RNG.standard_normal((5, 2)) for _ in range(2)]
    x[0][2, 0] = -np.inf
    want = by_recursion(x[0], [1])[0] + by_recursion(x[1], [1, 1])[0]
    assert -ctc_scorer(reduction="sum")(Probabilities().fit(x, None), x, [[1], [1, 1]]) == pytest.approx(want)


@pytest.mark.parametrize("routing", [pytest.param(False, marks=pytest.mark.needs("scikit-learn", "1.7")), True])
def test_a_parallel_search_with_weights(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        estimator, scoring = Logits(), {name: ctc_scorer(name, blank=3) for name in ("log_loss", "label_error_rate")}
        if routing:
            estimator.set_fit_request(sample_weight=False)
            scoring = {name: scorer.set_score_request(sample_weight=True) for name, scorer in scoring.items()}
        grid = {"temperature": [30, 1, 0.01]}
        search = GridSearchCV(estimator, grid, scoring=scoring, refit="log_loss", cv=2, n_jobs=2, error_score="raise")
        search.fit(X, LABELS, sample_weight=WEIGHTS)
    assert search.best_params_ == {"temperature": 1}
    want = np.mean([np.average(per_label()[fold], weights=WEIGHTS[fold]) for fold in FOLDS])
    assert -search.best_score_ == pytest.approx(want)
    want = label_error_rate(LABELS[:4], greedy_decode(X[:4], blank=3), sample_weight=WEIGHTS[:4])
    assert_allclose(-search.cv_results_["split0_test_label_error_rate"], want)


def test_routed_lengths_are_sliced_by_fold():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = ctc_scorer(vocabulary=VOCABULARY)
        with pytest.raises(UnsetMetadataPassedError):
            cross_validate(Logits(), PADDED, TEXTS, cv=2, scoring=scorer, params={"input_lengths": FRAMES})
        scorer.set_score_request(input_lengths="frames").set_score_request(sample_weight=False)
        scores = cross_validate(
            Logits(), PADDED, TEXTS, cv=2, scoring=scorer, params={"frames": FRAMES}, error_score="raise"
        )
    assert_allclose(-scores["test_score"], [per_label()[fold].mean() for fold in FOLDS])


def test_a_pipeline_on_a_learning_curve():
    pipeline = make_pipeline(FunctionTransformer(lambda items: [x / 2 for x in items]), Logits())
    scorer = ctc_scorer(vocabulary=VOCABULARY)
    _, train, test = learning_curve(pipeline, X, TEXTS, train_sizes=[2, 4], cv=2, scoring=scorer, error_score="raise")
    assert_allclose(-train[0], [per_label(2)[4:6].mean(), per_label(2)[:2].mean()])
    assert_allclose(-test[1], [per_label(2)[fold].mean() for fold in FOLDS])


def test_an_impossible_item_stops_a_search():
    search = GridSearchCV(
        Logits(), {"temperature": [1]}, scoring=ctc_scorer(vocabulary=VOCABULARY), cv=2, error_score="raise"
    )
    with pytest.raises(ValueError, match=r"item 2 has no alignment.*its text is 'bbbb'"):
        search.fit(X, [*TEXTS[:2], "bbbb", *TEXTS[3:]])


@pytest.mark.needs("scikit-learn", "1.7")
def test_plain_make_scorer():
    scorer = make_scorer(ctc_log_loss, response_method="decision_function", greater_is_better=False, blank=3)
    assert -scorer(Logits().fit(X, LABELS), X, LABELS) == pytest.approx(per_label().mean())


@pytest.mark.parametrize("metric", ["log_loss", "label_error_rate"])
def test_ragged_items_are_not_padded(metric):
    items = [np.zeros((10, 4), np.float32)] * 1000 + [np.zeros((100_000, 4), np.float32)]
    tracemalloc.start()
    ctc_scorer(metric)(Logits(), items, [[1]] * 1001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_a_missing_dependency_names_its_extra(python):
    with pytest.raises(AssertionError, match=r"ImportError: ctcfast.metrics needs the extra sklearn"):
        python("import sys; sys.modules['rapidfuzz'] = None; import ctcfast.metrics")


class Replay:
    def decision_function(self, X):
        return X


def test_a_byte_order_mark_is_no_error():
    for rate in (label_error_rate, word_error_rate):
        assert rate(["\ufeff all well"], ["all \ufeffwell"]) == rate([["\ufeffall"]], [["all"]]) == 0
    scorer = ctc_scorer("label_error_rate", vocabulary=VOCABULARY)
    assert scorer(Replay(), [np.eye(4)[[0, 1]]], ["\ufeffab"]) == 0


@pytest.mark.parametrize(
    "texts", [b"ab", [b"ab"], np.array([b"ab"]), np.array([[b"ab"]]), [[b"a", b"b"]], [bytearray(b"ab")], ["a", b"b"]]
)
def test_bytes_need_decoding(texts):
    with pytest.raises(TypeError, match="y_pred holds bytes, which need decoding"):
        word_error_rate(["ab"], texts)


def test_a_scorer_follows_the_vocabularys_words():
    vocabulary = Vocabulary(["", "\u5c71", "\u6c34", "<s>"], special=["<s>"], unspaced=True)
    scorer = ctc_scorer("word_error_rate", vocabulary=vocabulary)
    assert scorer(Replay(), [np.eye(4)[[3, 1, 0, 1]]], ["\u5c71\u6c34"]) == -0.5


@pytest.mark.parametrize("method", ["decision_function", "predict_proba"])
@pytest.mark.parametrize("metric, greedy", [("label_error_rate", -1 / 4), ("word_error_rate", -1 / 2)])
def test_a_scorer_counts_a_decoder_s_errors(method, metric, greedy):
    vocabulary = Vocabulary("_ab")
    sure_a, sure_b, unsure = [0.01, 0.98, 0.01], [0.01, 0.01, 0.98], [0.1, 0.5, 0.4]
    probabilities = np.array([[sure_a, sure_b], [sure_a, unsure], np.full((2, 3), np.nan)])
    model = SimpleNamespace(**{method: lambda X: X if method == "predict_proba" else np.log(X)})

    def score(scorer):
        return pickle.loads(pickle.dumps(scorer))(model, probabilities, ["ab", "ab", "a"], sample_weight=[1, 1, 0])

    assert score(ctc_scorer(metric, vocabulary=vocabulary)) == greedy
    assert score(ctc_scorer(metric, decoder=Decoder(vocabulary, pattern=".."))) == 0


def test_a_scorer_s_decoder_has_to_fit():
    with pytest.raises(ValueError, match="not the decoder's"):
        ctc_scorer("word_error_rate", vocabulary=Vocabulary("_ba"), decoder=Decoder(Vocabulary("_ab")))
    with pytest.raises(TypeError, match="Decoder"):
        ctc_scorer("label_error_rate", decoder="beam")
