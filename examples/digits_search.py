"""Grid-search the digit reader by loss and by error rate."""

from digits import VOCABULARY, DigitReader, make_strips
from sklearn.model_selection import GridSearchCV

from ctcfast.metrics import ctc_scorer


def main():
    scoring = {metric: ctc_scorer(metric, vocabulary=VOCABULARY) for metric in ("log_loss", "label_error_rate")}
    grid = {"window": [5, 11], "learning_rate": [1e-2, 3e-2]}
    # Without error_score="raise", one transcript that can't be aligned would give every candidate a score of NaN.
    search = GridSearchCV(DigitReader(), grid, scoring=scoring, refit="log_loss", cv=3, n_jobs=2, error_score="raise")
    results = search.fit(*make_strips(2400)).cv_results_

    print("window  learning rate  loss per digit  error rate")
    for index, params in enumerate(results["params"]):
        loss, errors = (-results[f"mean_test_{metric}"][index] for metric in scoring)
        print(f"{params['window']:6}  {params['learning_rate']:13}  {loss:14.3f}  {errors:10.1%}")
    print("best by loss:      ", search.best_params_)
    print("best by error rate:", results["params"][results["rank_test_label_error_rate"].argmin()])
    errors = -scoring["label_error_rate"](search, *make_strips(500, unseen=True))
    print(f"digit error rate of the best by loss on unseen strips: {errors:.1%}")


if __name__ == "__main__":
    main()
