"""What the table of cases leaves out of the operators for detectors and recognisers."""

import numpy as np
import pytest
from support.cases import detection
from support.cases.table import assert_matches, log_softmax

import mscc as ms
from mscc import Tensor, nn, ops
from mscc.functional.subprograms import Interpreted


def test_suppression_spans_blocks_and_follows_a_chain():
    # Each of the first boxes overlaps only its neighbours, so whether one survives depends on all before it.
    chain = np.float32([[at, -9, at + 3, -5] for at in range(140)])
    boxes = np.vstack([chain, detection.boxes(260, 60)])
    scores = np.concatenate([np.full(140, 2), np.random.default_rng(0).permutation(260) / 260]).astype(np.float32)
    rows = boxes.tolist()
    expected = detection.greedy(scores, lambda a, b: detection.overlap(rows[a], rows[b]) > 0.3)
    assert len(expected) > 128

    def suppress(boxes, scores, most):
        return ops.NonMaxSuppressionV3()(boxes, scores, most, 0.3, -1)

    staged = Interpreted(suppress, [Tensor(shape=[None, 4], dtype=ms.float32), Tensor(shape=[None], dtype=ms.float32)])
    for total, most, wanted in ((400, 999, expected), (400, 130, expected[:130]), (400, 0, []), (0, 5, [])):
        args = Tensor(boxes[:total]), Tensor(scores[:total]), Tensor(most)
        assert staged(*args).tolist() == list(wanted)


def test_no_region_reads_outside_its_image_or_takes_long():
    align, ones = ops.ROIAlign(1, 1, 1.0, 0), ops.ones((1, 1, 1, 1))
    results = align(ones, Tensor([[0, -1e9, -1e9, 1e9, 1e9], [0, np.nan, 0, 1, 1], [0, 0, 0, np.inf, 1]]))
    assert results.asnumpy().ravel() == pytest.approx([0, 0, 0], abs=1e-12)
    assert align(ones, ops.zeros((0, 5))).shape == (0, 1, 1, 1)
    for image in (-1, 1, np.nan):
        with pytest.raises(IndexError, match="none of the 1 images"):
            align(ones, Tensor([[image, 0.0, 0, 1, 1]]))


def test_crops_of_a_ramp_have_its_values_and_its_slopes():
    ramp, box, first = ops.arange(10.0).reshape(1, 1, 10, 1), Tensor([[0, 0.25, 1, 0.55]]), Tensor([0])

    def crop(image, box, method="bilinear", width=2):
        return ops.crop_and_resize(image, box, first, (1, width), method).ravel()

    assert crop(ramp, box, "nearest").tolist() == [2, 5]
    assert crop(ramp, box, "bilinear_v2", 8).tolist() == [2, 2.25, 2.75, 3.25, 3.75, 4.25, 4.75, 5]
    by_image, by_box = ms.grad(crop, (0, 1))(ramp, box)
    assert_matches(by_image.ravel(), np.float32([0, 0, 0.75, 0.25, 0.05, 0.95, 0, 0, 0, 0]), "image")
    assert_matches(by_box, np.float32([[0, 9, 0, 9]]), "box")


def test_a_choice_takes_true_elements_once_and_evenly():
    ms.set_seed(1)
    mask = Tensor([[False, True, False], [True, False, True]])
    places, is_chosen = ops.RandomChoiceWithMask(7)(mask)
    assert is_chosen.tolist() == [True] * 3 + [False] * 4
    assert sorted(places.tolist()) == [[0, 0]] * 4 + [[0, 1], [1, 0], [1, 2]]
    firsts = ms.vmap(lambda mask: ops.choice_with_mask(mask, 1)[0][0, 1])(ops.tile(mask, (3000, 1, 1)))
    assert np.bincount(firsts.asnumpy()) == pytest.approx([1000] * 3, abs=130)


def test_ctc_trains_through_its_loss_and_may_leave_out_long_labels():
    logits, places = Tensor(detection.normal(3, 2, 3)), Tensor([[0, 0], [1, 0], [1, 1]])
    labels = places, Tensor([1, 0, 1]), Tensor([3, 1])
    (losses, gradient), slope = ms.value_and_grad(ops.CTCLoss(ignore_longer_outputs_than_inputs=True))(logits, *labels)
    assert_matches(slope, gradient, "slope")
    assert losses[1].item() == abs(slope[:, 1]).max().item() == 0
    with pytest.raises(ValueError, match="more labels than steps"):
        ops.CTCLoss()(logits, *labels)
    with pytest.raises(ValueError, match="follows the blank"):
        ops.CTCLoss()(logits, places, Tensor([1, 2, 1]), Tensor([3, 3]))


def test_ctc_takes_joined_targets_and_ignores_what_pads_the_scores():
    scores = log_softmax(detection.normal(3, 2, 3))
    expected = np.float32([detection.ctc(scores[:2, 0], [2], 0)[0], detection.ctc(scores[:, 1], [1, 2], 0)[0]])
    scores[2, 0] = np.nan
    losses, slope = ms.value_and_grad(nn.CTCLoss(reduction="none"))(Tensor(scores), Tensor([2, 1, 2]), (2, 3), (1, 2))
    assert_matches((losses, slope.sum(2)), (expected, np.float32([[-1, -1], [-1, -1], [0, -1]])), "joined")


def test_ctc_of_logits_ignores_what_pads_them():
    logits = np.float32([[[0, 0]], [[np.nan, np.inf]]])
    results = ops.CTCLoss()(Tensor(logits), Tensor([[0, 0]]), Tensor([0]), Tensor([1]))
    assert_matches(results, (np.float32([np.log(2)]), np.float32([[[-0.5, 0.5]], [[0, 0]]])), "padded")


def test_combined_suppression_needs_a_class_to_read():
    def suppress(scores):
        return ops.CombinedNonMaxSuppression()(ops.ones((1, 3, 1, 4)), scores, 2, 2, 0.5, 0)

    with pytest.raises(ValueError, match="at least one class"):
        Interpreted(suppress, [Tensor(shape=[1, 3, None], dtype=ms.float32)])(ops.ones((1, 3, 0)))
