"""The metrics, against counts by hand and formulas over all the examples at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mscc as ms
from mscc import nn

# The predicted classes are 0, 1, 1, 2, 0.
SCORES = np.float32([[0.6, 0.3, 0.1], [0.1, 0.7, 0.2], [0.3, 0.5, 0.2], [0.1, 0.2, 0.7], [0.5, 0.1, 0.4]])
CLASSES = np.int32([0, 1, 0, 1, 1])


def in_two_batches(metric, *inputs, **options):
    metric.update(*(ms.Tensor(each[:2]) for each in inputs))
    metric.update(*(each[2:] for each in inputs))
    return metric.eval(**options)


@pytest.mark.parametrize("labels", [CLASSES, np.eye(3)[CLASSES]])
def test_scores_of_classes(labels):
    def score(metric, **options):
        return in_two_batches(metric, SCORES, labels, **options)

    assert score(nn.Accuracy()) == score(nn.Top1CategoricalAccuracy()) == 0.4
    assert (score(nn.TopKCategoricalAccuracy(2)), score(nn.Top5CategoricalAccuracy())) == (0.8, 1)
    assert_allclose(score(nn.Precision()), [1 / 2, 1 / 2, 0])
    assert_allclose(score(nn.Recall()), [1 / 2, 1 / 3, 0])
    assert_allclose(score(nn.get_metric_fn("F1"), average=True), (1 / 2 + 2 / 5) / 3)
    assert_allclose(score(nn.Fbeta(2))[1], 5 / (4 * 3 + 2))


def test_scores_of_flags():
    predicted, actual = np.int32([[1, 1, 0], [0, 0, 0], [1, 0, 1]]), np.int32([[1, 0, 0], [0, 1, 0], [1, 0, 1]])
    assert in_two_batches(nn.Accuracy("multilabel"), predicted, actual) == 1 / 3
    assert_allclose(in_two_batches(nn.Precision("multilabel"), predicted, actual), [1 / 2, 0, 1])
    assert_allclose(in_two_batches(nn.Recall("multilabel"), predicted, actual, average=True), 2 / 3)
    # There are 3 true positives, 4 true negatives, and one of each mistake.
    for name, rate in {"F1 score": 3 / 4, "specificity": 4 / 5, "fall_out": 1 / 5, "mcc": 11 / 20}.items():
        assert_allclose(in_two_batches(nn.ConfusionMatrixMetric(metric_name=name), predicted, actual), [rate])
    assert nn.ConfusionMatrixMetric(calculation_method=True)(predicted[:, None], actual[:, None]) == 2 / 3
    assert nn.Dice()(predicted, actual) == pytest.approx(2 * 3 / 8 / 3, rel=1e-5)


def test_confusion_matrices_and_curves():
    assert in_two_batches(nn.ConfusionMatrix(3), SCORES, CLASSES).tolist() == [[1, 1, 0], [1, 1, 1], [0, 0, 0]]
    assert_allclose(nn.ConfusionMatrix(3, "target")(SCORES, CLASSES).sum(1), [1, 1, 0])
    assert nn.ConfusionMatrix(2)(SCORES[:, 1], CLASSES).tolist() == [[1, 1], [2, 1]]

    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 6, (40, 3)).astype(float), rng.integers(0, 3, 40)
    for positive, (false, true, thresholds) in enumerate(zip(*in_two_batches(nn.ROC(3), scores, labels), strict=True)):
        gaps = np.subtract.outer(scores[labels == positive, positive], scores[labels != positive, positive])
        assert nn.auc(false, true) == nn.auc(false[::-1], true[::-1], reorder=True)
        assert nn.auc(false, true) == pytest.approx((np.sign(gaps).mean() + 1) / 2)
        assert thresholds.tolist() == [6, 5, 4, 3, 2, 1, 0]


def test_errors_similarities_and_language():
    assert in_two_batches(nn.MSE(), SCORES, 0 * SCORES) == pytest.approx((SCORES**2).sum() / 5)
    assert nn.MAE()(np.uint8([1]), np.uint8([3])) == 2
    assert nn.Accuracy().set_indexes([2, 0])(CLASSES, None, SCORES) == 0.4
    assert_allclose(nn.CosineSimilarity(reduction="sum")([[3, 4], [1, 0], [0, 2]]), [1.4, 0.6, 0.8])
    assert in_two_batches(nn.Perplexity(1), SCORES, CLASSES) == pytest.approx((0.6 * 0.3) ** -0.5)
    bleu = nn.BleuScore(2)(["the the cat".split()], [["the cat sat down".split(), "a b c d e f".split()]])
    assert bleu == pytest.approx(np.exp(1 - 4 / 3) * (2 / 3 * 1 / 2) ** 0.5)

    dense = nn.Dense(3, 1, ms.Tensor([[1.0, 10.0, 100.0]]), has_bias=False)
    assert nn.OcclusionSensitivity(margin=1, n_batch=2)(dense, np.ones((1, 3), "f"), 0).tolist() == [1, 11, 110]


@pytest.mark.parametrize(("metric", "order"), [("euclidean", 2), ("taxicab", 1), ("chessboard", np.inf)])
def test_distances_between_surfaces(metric, order):
    predicted, actual = np.zeros((2, 9, 8), int)
    predicted[0:3, 0:3] = actual[4:8, 3:8] = 2
    rims = predicted.copy(), actual.copy()
    rims[0][1, 1] = rims[1][5:7, 4:7] = 0
    pairs = np.linalg.norm(np.argwhere(rims[0])[:, None] - np.argwhere(rims[1]), order, 2)
    there, back = pairs.min(1), pairs.min(0)

    assert_allclose(nn.MeanSurfaceDistance(False, metric)(predicted, actual, 2), there.mean())
    mean_square = ((there**2).mean() + (back**2).mean()) / 2
    assert_allclose(nn.RootMeanSquareDistance(True, metric)(predicted, actual, 2), mean_square**0.5)
    assert_allclose(nn.HausdorffDistance(metric)(predicted, actual, 2), max(there.max(), back.max()))
    assert_allclose(nn.HausdorffDistance(metric, 50.0, True)(predicted[None], actual[None], 2), np.median(there))
    assert nn.HausdorffDistance(metric, 95.0)(predicted, 0 * actual, 2) == np.inf


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Accuracy().eval(), RuntimeError, "no examples"),
        (lambda: nn.Accuracy()(SCORES), ValueError, "the prediction and the label, but got 1"),
        (lambda: nn.Accuracy()(SCORES, CLASSES[:4]), ValueError, "do not fit"),
        (lambda: nn.Recall()(SCORES, CLASSES + 2), ValueError, "there are 3 classes"),
        (lambda: nn.ROC()(SCORES[:, 0], 0 * CLASSES), ValueError, "both positive and negative"),
        (lambda: nn.auc([0, 2, 1], [0, 1, 1]), ValueError, "reorder"),
        (lambda: nn.get_metric_fn("f2"), KeyError, "choose from"),
    ],
)
def test_a_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
