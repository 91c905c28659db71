"""`Model`, its callbacks and its metrics, and the small names beside them."""

import numpy as np
import pytest

import mscc as ms
from mscc import nn

POINTS = np.float32([[1], [2], [3], [4]])
BATCHES = [(POINTS[:2], 2 * POINTS[:2]), (POINTS[2:], 2 * POINTS[2:])]


def line_model(rate=0.05):
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    return ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate), {"loss", "mae"}), net


def test_training_takes_a_step_for_each_batch_and_tells_its_callbacks(capsys):
    class Recorder(ms.Callback):
        def epoch_end(self, run_context):
            progress = run_context.original_args()
            seen.append((progress.mode, progress.cur_epoch_num, progress.cur_step_num))
            if progress.cur_epoch_num == 3:
                run_context.request_stop()

    (model, net), seen, weight = line_model(), [], 0
    model.fit(9, BATCHES, BATCHES[:1], 2, [Recorder(), ms.LossMonitor(3), ms.TimeMonitor()])

    for x, y in BATCHES * 3:
        weight -= 0.05 * (2 * (weight * x - y) * x).mean()
    assert net.weight.item() == pytest.approx(weight)
    assert seen == [("train", 1, 2), ("eval", 1, 1), ("train", 2, 4), ("train", 3, 6)]
    assert "epoch: 2 step: 1, loss is" in capsys.readouterr().out
    errors = np.abs((weight - 2) * POINTS)
    assert model.eval(BATCHES) == pytest.approx({"loss": (errors**2).mean(), "mae": errors.mean()}, rel=1e-3)
    assert model.predict(ms.Tensor([[1.0]])).item() == pytest.approx(weight)


def test_a_loss_that_is_not_finite_ends_training():
    with pytest.raises(ValueError, match="the loss is inf at epoch: 1 step: 2"):
        line_model(1e30)[0].train(2, BATCHES, ms.LossMonitor(0))


def test_checkpoints_keep_the_latest_and_spare_an_earlier_run(tmp_path):
    for _ in range(2):
        model, net = line_model()
        saver = ms.ModelCheckpoint("line", tmp_path, ms.CheckpointConfig(3, keep_checkpoint_max=2))
        model.train(4, BATCHES, saver)

    names = ["line-3_2", "line-4_2", "line_1-3_2", "line_1-4_2"]
    assert sorted(path.stem for path in tmp_path.iterdir()) == names
    assert ms.load_checkpoint(saver.latest_ckpt_file_name)["weight"].item() == net.weight.item()


def test_one_saver_spares_its_own_earlier_run_and_goes_on_with_a_resumed_one(tmp_path):
    model, _ = line_model()
    saver, other = (ms.ModelCheckpoint("line", tmp_path, ms.CheckpointConfig(2, None, 1)) for _ in range(2))
    model.train(1, BATCHES, saver)
    first = (tmp_path / "line-1_2.ckpt").read_bytes()
    model.train(1, BATCHES, saver)
    model.train(2, BATCHES, saver, initial_epoch=1)
    model.train(1, BATCHES, other)

    assert sorted(path.stem for path in tmp_path.iterdir()) == ["line-1_2", "line_1-2_2", "line_2-1_2"]
    assert (tmp_path / "line-1_2.ckpt").read_bytes() == first


def test_accuracy_takes_classes_or_one_hot_labels():
    scores, classes = np.float32([[0.1, 0.7, 0.2], [0.5, 0.2, 0.3]]), np.int32([1, 2])
    assert ms.Accuracy()(ms.Tensor(scores), classes) == ms.Top1CategoricalAccuracy()(scores, np.eye(3)[classes]) == 0.5
    assert ms.TopKCategoricalAccuracy(2)(scores, classes) == 1
    assert ms.MSE()(scores, np.zeros((2, 3))) == pytest.approx((scores**2).sum() / 2)


def test_names_that_programs_import_from_the_top(caplog):
    ms.log.warning("rate %d", 3)
    assert caplog.messages == ["rate 3"]
    assert (ms.bool, ms.dtype.float, ms.long) == (ms.bool_, ms.float32, ms.int64)
    assert "bool" not in ms.__all__
    assert ms.FixedLossScaleManager is ms.amp.FixedLossScaleManager
    assert ms.lazy_inline(attrs=["size"])(abs) is ms.no_inline(abs) is ms.constexpr(abs) is abs
    with pytest.raises(NotImplementedError, match="mscc compile"):
        ms.export(nn.ReLU(), file_name="net", file_format="ONNX")
