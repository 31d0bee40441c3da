import numpy as np
import pytest
from sklearn import metrics
from sklearn.svm import SVC

from gasvm_gpu.core.fitness import CountMetric
from gasvm_gpu.core.problem import Folds, Scores
from gasvm_gpu.errors import InputError
from gasvm_gpu.targets.class_calibration import RESOLUTION
from gasvm_gpu.targets.class_scoring import ClassScoring
from tests.tables import planted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")

AVERAGED = [f"{name}_{how}" for name in ("precision", "recall", "f1") for how in ("macro", "micro", "weighted")]
FROM_COUNTS = ["accuracy", "balanced_accuracy", "matthews_corrcoef", *AVERAGED]
NAMES = np.array(["ill", "other", "well"])


class Answers(SVC):
    def predict(self, X):
        return X


def answers(n_classes):
    """Random cases, and those with a class that never occurs or is never predicted."""
    generator = np.random.default_rng(0)
    truth, guess = generator.integers(n_classes, size=(2, 30))
    same = np.zeros(30, int)
    return [(truth, guess), (truth, truth), (truth, same), (same, guess), (same, same), (truth % 2, guess % 2)]


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [(name, n) for name in FROM_COUNTS for n in (2, 4)] + [(name, 2) for name in ("precision", "recall", "f1")],
)
def test_scores_from_counts_equal_scikit_learns(name, n_classes):
    scoring, model = ClassScoring(name, np.arange(n_classes), 1), Answers()
    model.classes_ = np.arange(n_classes)
    assert isinstance(scoring.rule, CountMetric)
    for truth, guess in answers(n_classes):
        assert scoring.of_rows(truth, guess, None) == pytest.approx(metrics.get_scorer(name)(model, guess, truth))


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("name", ["precision", "recall", "f1", "jaccard", "average_precision", "roc_auc"])
def test_a_named_score_follows_the_positive_class(name, positive):
    generator = np.random.default_rng(0)
    truth = (generator.random(60) < 0.3).astype(int)
    decision = truth - 0.5 + generator.normal(size=60)
    guess = (decision > 0).astype(int)
    ranked = name in ("average_precision", "roc_auc")
    given = (decision if positive else -decision) if ranked else guess == positive
    expected = getattr(metrics, f"{name}_score")(truth == positive, given)
    assert ClassScoring(name, NAMES[:2], positive).of_rows(truth, guess, lambda: decision) == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_name_of_scikit_learn_gives_its_score_or_is_refused_by_name(n_classes):
    X, y = planted(60, n_classes=n_classes, shift=0.7)
    model, accepted = SVC().fit(X, y), set()
    for name in metrics.get_scorer_names():
        try:
            scoring = ClassScoring(name, NAMES[:n_classes], 1)
            scoring.metric(y)
        except InputError as error:
            assert name in str(error)
            continue
        accepted.add(name)
        score = scoring.of_rows(y, model.predict(X), lambda: model.decision_function(X))
        assert score == pytest.approx(metrics.get_scorer(name)(model, X, y)), name
    assert accepted >= {*FROM_COUNTS, "jaccard_macro", "top_k_accuracy", "average_precision"}
    assert ({"roc_auc", "f1", "positive_likelihood_ratio"} <= accepted) == (n_classes == 2)
    assert not accepted & {"neg_log_loss", "roc_auc_ovr", "r2"}


def test_the_papers_rule_is_the_hit_rate_with_more_than_two_classes():
    scoring = ClassScoring("sensitivity_specificity", NAMES, 1)
    assert scoring.of_rows(np.array([0, 1, 2, 2]), np.array([0, 0, 2, 2]), None) == 0.75


def test_a_users_scorer_sees_the_users_labels_and_keeps_its_sign():
    missed = metrics.make_scorer(lambda y, guess: np.sum((y == "ill") & (guess == "well")), greater_is_better=False)
    assert ClassScoring(missed, NAMES, 1).of_rows(np.array([0, 0, 0, 2]), np.array([2, 2, 1, 0]), None) == -2


@pytest.mark.parametrize(("name", "needed"), [("roc_auc", True), ("jaccard", False)])
def test_decision_values_are_asked_for_only_where_the_scorer_reads_them(name, needed):
    assert ClassScoring(name, NAMES[:2], 1).metric(np.arange(10) % 2).needs_decisions is needed


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("acuracy", "'acuracy' is unknown; choose from accuracy"),
        ("neg_log_loss", "needs probabilities"),
        ("f1", "is for two classes, and there are 3; use 'f1_macro'"),
        (metrics.make_scorer(metrics.log_loss, response_method="predict_proba"), "needs probabilities"),
        (metrics.accuracy_score, "wrap a metric in make_scorer"),
        (metrics.make_scorer(lambda y, guess: 1 / 0), "ZeroDivisionError: division by zero"),
    ],
)
def test_a_scorer_that_cannot_work_is_refused_with_the_cause(scoring, message):
    with pytest.raises(InputError, match=message):
        ClassScoring(scoring, NAMES, 1).metric(np.arange(12) % 3)


@pytest.mark.parametrize(
    "reads", [lambda X: X[:, 0].mean(), lambda X: X.shape[1], np.mean, lambda X: X.sum(), lambda X: X + 1]
)
def test_a_scorer_that_reads_its_X_is_refused_and_one_that_passes_it_on_works(reads):
    labels = np.arange(6) % 2
    with pytest.raises(InputError, match="wrap a metric in make_scorer"):
        ClassScoring(lambda model, X, y: reads(X), np.arange(2), 1).trial(labels)
    hits = ClassScoring(lambda model, X, y: (model.predict(X) == y).sum() / len(X), np.arange(2), 1)
    assert hits.trial(labels) == 0.5


def searched_scores(scoring, truth, decisions, weights=None, positive=1):
    folds = Folds.of(np.zeros((1, len(truth))), [np.arange(len(truth))], weights)
    scores = Scores(None, np.ones(len(decisions), bool), None, (decisions >= 0) * 1, decisions[..., None])
    return ClassScoring(scoring, np.arange(2), positive).metric(truth).function(scores, folds)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_a_batch_is_ranked_as_scikit_learn_ranks_each_candidate(name, positive):
    random = np.random.default_rng(0)
    truth, weights = random.integers(2, size=50), random.integers(4, size=50) / 3
    decisions = (random.integers(-8, 8, size=(7, 50)) + 3 * truth) * RESOLUTION  # with many ties
    score, sign = getattr(metrics, f"{name}_score"), 2 * positive - 1
    expected = [score(truth == positive, sign * own, sample_weight=weights) for own in decisions]
    np.testing.assert_allclose(searched_scores(name, truth, decisions, weights, positive), expected)


@pytest.mark.parametrize("scoring", ["roc_auc", metrics.get_scorer("roc_auc")])
def test_differences_within_a_solvers_tolerance_rank_no_rows(scoring):
    truth = np.arange(40) % 2
    assert searched_scores(scoring, truth, -1 + 1e-3 * truth[None]).tolist() == [0.5]


def test_a_scorer_that_takes_no_weights_sees_a_samples_classes_at_their_true_shares():
    truth = (np.arange(1100) % 11 == 0) * 1
    share = metrics.make_scorer(lambda y, predicted: y.mean())
    found = searched_scores(share, truth, np.zeros((1, 1100)), np.where(truth, 0.1, 1.0))
    assert found == pytest.approx(10 / 1010, abs=0.001)
