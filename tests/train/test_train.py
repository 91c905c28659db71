"""`Model`, its callbacks, gradient accumulation, and the small names beside them."""

import json

import numpy as np
import pytest

import mscc as ms
from mscc import boost, nn, ops
from mscc.compat import training
from mscc.functional.subprograms import Interpreted
from mscc.tensors.context import eager_only, settings
from mscc.train.stepping import STEPS_WORTH_COMPILING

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
    assert seen == [("train", 1, 2), ("eval", 2, 1), ("train", 2, 4), ("train", 3, 6)]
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


def descend(batches, weight=0.0, rate=0.05):
    for x, y in batches:
        weight -= rate * (2 * (weight * x - y) * x).mean()
    return weight


@pytest.fixture
def context():
    before = dict(settings)
    yield settings
    settings.update(before)


def test_a_dataset_is_read_through_one_iterator_and_a_resumed_run_counts_its_own_steps():
    class Pipeline:
        def get_dataset_size(self):
            return 2

        def create_tuple_iterator(self, num_epochs):
            asked.append(num_epochs)
            return [list(map(ms.Tensor, batch)) for batch in BATCHES]

    def note(run_context):
        state = run_context.original_args()
        seen.append((state.cur_epoch_num, state["cur_step_num"], state.epoch_num, "metrics" in state))
        assert state.train_network.network is model.train_network
        assert state.train_network.optimizer is state.optimizer

    (model, net), asked, seen, history = line_model(), [], [], ms.History()
    with pytest.warns(UserWarning, match="an epoch on the CPU is all 2 batches"):
        model.fit(4, Pipeline(), BATCHES, [4], [ms.LambdaCallback(on_train_epoch_end=note), history], True, True, 1, 2)

    assert (asked, seen) == ([4], [(3, 2, 2, False), (4, 4, 2, True)])
    assert net.weight.item() == pytest.approx(descend(BATCHES * 2))
    assert history.epoch == {"epoch": [3, 4]}
    assert {name: len(values) for name, values in history.history.items()} == {"net_output": 2, "loss": 1, "mae": 1}


def test_a_run_resumes_within_a_real_dataset_and_ends_its_iterator():
    def note(run_context):
        kept.append(run_context.original_args().train_network)
        run_context.request_stop()

    dataset = ms.dataset.NumpySlicesDataset((POINTS, 2 * POINTS), shuffle=False).batch(2)
    dataset.set_init_step(5)
    (model, net), kept = line_model(), []
    model.train(4, dataset, initial_epoch=2)
    assert net.weight.item() == pytest.approx(descend(BATCHES[1:] + BATCHES))
    model.train(4, dataset, ms.LambdaCallback(on_train_step_end=note), dataset_sink_mode=True, initial_epoch=2)
    with pytest.raises(RuntimeError, match="this iterator was stopped"):
        kept[0]()


def test_without_a_limit_every_checkpoint_is_kept(tmp_path):
    network = nn.Dense(2, 1)
    model = ms.Model(network, nn.MSELoss(), nn.SGD(network.trainable_params()))
    saver = ms.ModelCheckpoint("all", tmp_path, ms.CheckpointConfig(keep_checkpoint_max=0))
    model.train(1, [(ms.Tensor([[1.0, 2.0]]), ms.Tensor([[0.0]]))] * 7, saver)
    assert len(list(tmp_path.glob("*.ckpt"))) == 7


@pytest.mark.parametrize(("mode", "steps"), [(ms.GRAPH_MODE, [3, 6]), (ms.PYNATIVE_MODE, [1, 2, 3, 4, 5, 6])])
def test_a_sink_on_a_gpu_makes_an_epoch_of_sink_size_steps(context, mode, steps):
    (model, net), seen = line_model(), []
    note = ms.LambdaCallback(on_train_step_end=lambda run: seen.append(run.original_args().cur_step_num))
    context.update(mode=mode, device_target="GPU")
    with eager_only():
        model.train(2, BATCHES, note, True, 3)
    assert seen == steps
    assert net.weight.item() == pytest.approx(descend(BATCHES * 3))


def test_sinks_for_loops_that_are_written_by_hand_go_round_the_dataset():
    first = ms.data_sink(lambda x, y: x[0].item(), BATCHES, 3)
    assert [first(), first()] == [1, 3]
    helper = ms.DatasetHelper(BATCHES, sink_size=3)
    connected = ms.connect_network_with_dataset(nn.L1Loss(), helper)
    assert [connected(*inputs).item() for _ in range(2) for inputs in helper] == [1.5, 3.5] * 3
    assert helper.types_shapes() == ([ms.float32] * 2, [[2, 1]] * 2)
    with pytest.raises(ValueError, match="no batches"):
        ms.data_sink(abs, [])()


def test_a_long_run_is_compiled_and_one_that_needs_python_is_not(caplog):
    class Counting(nn.Cell):
        calls = 0

        def construct(self, x, y):
            self.calls += 1
            return x.sum()

    model, net = line_model(0.01)
    model.build(BATCHES)
    assert net.weight.item() == 0
    model.train(STEPS_WORTH_COMPILING // 2, BATCHES)
    assert net.weight.item() == pytest.approx(descend(BATCHES * (STEPS_WORTH_COMPILING // 2), rate=0.01))
    assert [code.compiles for code in model._step_of(model.train_network)._compiled.values()] == [1]
    assert not caplog.messages

    counting = Counting()
    ms.Model(counting).train(STEPS_WORTH_COMPILING, BATCHES[:1])
    assert counting.calls == STEPS_WORTH_COMPILING
    assert [message.split(",")[0] for message in caplog.messages] == ["Model runs Counting eagerly"]


def test_training_goes_on_after_any_evaluation_and_spares_a_frozen_layer():
    class Step(nn.Cell):
        def construct(self, x, y):
            seen.append((self.net.training, self.frozen.training))
            return x

    step, seen = Step(), []
    step.net, step.frozen = nn.Dense(1, 1), nn.BatchNorm1d(1)
    hooks = ms.LambdaCallback(
        on_train_begin=lambda _: step.frozen.set_train(False),
        on_train_epoch_end=lambda _: ms.Model(step.net, nn.MSELoss(), metrics={"mse"}).eval(BATCHES),
    )
    ms.Model(step).train(2, BATCHES[:1], hooks)
    assert seen == [(True, False), (True, True)]


def run_with_scores(callback, scores):
    """Returns the weight and the rate after each epoch, when the evaluations give these scores."""

    class Scripted(ms.Loss):
        def eval(self):
            return scores[len(seen)]

    net, seen = nn.Dense(1, 1, "zeros", has_bias=False), []
    optimizer = nn.SGD(net.trainable_params(), 0.0625)
    note = ms.LambdaCallback(on_train_epoch_end=lambda _: seen.append((net.weight.item(), optimizer.get_lr().item())))
    model = ms.Model(net, nn.MSELoss(), optimizer, {"mae": Scripted()})
    model.fit(len(scores), BATCHES[:1], BATCHES[:1], callbacks=[callback, note])
    return [list(column) for column in zip(*seen, strict=True)]


def test_callbacks_that_watch_a_metric_or_set_the_rate():
    stop = ms.EarlyStopping("mae", min_delta=0.5, patience=2, restore_best_weights=True)
    weights, _ = run_with_scores(stop, [3, 3, 0, -0.4, 1, -9])
    assert (stop.stopped_epoch, stop.best, len(weights)) == (5, 0, 5)
    assert weights[2] == weights[4] != weights[3]
    assert len(run_with_scores(ms.EarlyStopping("mae", patience=2, mode="max", baseline=5), [1, 2, 9])[0]) == 2

    _, rates = run_with_scores(ms.ReduceLROnPlateau("mae", 0.5, 1, cooldown=2, min_lr=0.02), [1] * 6)
    assert rates == pytest.approx([0.0625, 0.03125, 0.03125, 0.02, 0.02, 0.02])
    assert run_with_scores(ms.LearningRateScheduler(lambda rate, step: rate / 2**step), [1, 1])[1] == [2**-5, 2**-7]


def test_checkpoints_hold_counters_and_outlast_an_error(tmp_path):
    def fail(run_context):
        if run_context.original_args().cur_step_num == 5:
            raise KeyError

    config = ms.CheckpointConfig(1, 0, 0, 60, append_info=["epoch_num", {"step_num": 100}], exception_save=True)
    savers = [ms.ModelCheckpoint("a", tmp_path, config), ms.BackupAndRestore(tmp_path)]
    named = ms.ModelCheckpoint(lambda state: f"at{state.cur_step_num}", tmp_path, ms.CheckpointConfig(2, 0, 1))
    with pytest.raises(KeyError):
        line_model()[0].train(9, BATCHES, [ms.LambdaCallback(on_train_step_end=fail), named, *savers])

    names = ["a-1_1", "a-2_2", "a-3_1_breakpoint", "at2", "at4", "backup"]
    assert sorted(path.stem for path in tmp_path.iterdir()) == names
    last = ms.load_checkpoint(tmp_path / "a-3_1_breakpoint.ckpt")
    assert (last["epoch_num"].item(), last["step_num"].item()) == (3, 105)
    model, net = line_model()
    model.train(1, BATCHES, ms.BackupAndRestore(tmp_path))
    assert net.weight.item() == pytest.approx(descend(BATCHES * 3))
    assert not (tmp_path / "backup.ckpt").exists()


def test_a_loop_that_is_written_by_hand_can_drive_a_saver(tmp_path):
    state = training._InternalCallbackParam(train_network=nn.Dense(1, 1), batch_num=2)
    saver, run = ms.ModelCheckpoint("a", tmp_path, ms.CheckpointConfig(2, format="safetensors")), ms.RunContext(state)
    saver.begin(run)
    for state.cur_epoch_num, state.cur_step_num in [(1, 1), (1, 2), (2, 3)]:
        saver.step_end(run)
    saver.end(run)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-1_2.safetensors", "a-2_1.safetensors"]


def test_summaries_are_lines_of_json(tmp_path):
    def entries(folder):
        (path,) = (tmp_path / folder).glob("*.jsonl")
        return [json.loads(line) for line in path.read_text().splitlines()]

    def loss(x):
        ops.ScalarSummary()("sum", x.sum())
        return (x * x).sum()

    slope = Interpreted(ms.grad(loss))
    with ms.SummaryRecord(tmp_path / "own") as record:
        with pytest.warns(ms.CallbackWarning):
            assert slope(ms.Tensor([1.0, 1.0])).tolist() == [2, 2]
        record.record(1)
        ms.grad(loss)(ms.Tensor([2.0, 1.0]))
        record.record(2)
        ops.TensorSummary()("table", ms.Tensor(POINTS))
        ops.HistogramSummary()("spread", ms.Tensor([1, 2, np.inf]))
        ops.ImageSummary()("picture", ops.ones((1, 3, 2, 2)))
        record.record(3)
        with pytest.raises(ValueError, match="one element"):
            record.add_value("scalar", "loss", ms.Tensor(POINTS))
    first, second, table, spread, picture = entries("own")
    assert [(each["step"], each["name"], each["value"]) for each in (first, second)] == [(1, "sum", 2), (2, "sum", 3)]
    assert np.array_equal(np.load(tmp_path / "own" / table["file"]), POINTS)
    assert np.load(tmp_path / "own" / picture["file"]).shape == (1, 3, 2, 2)
    assert (sum(spread["value"]["counts"]), spread["value"]["not_finite"]) == (2, 1)

    line_model()[0].train(3, BATCHES, ms.SummaryCollector(tmp_path / "run", 4))
    found = [(each["step"], each["name"]) for each in entries("run")]
    assert found == [(1, "loss/auto"), (1, "weight/auto"), (4, "loss/auto"), (4, "weight/auto"), (6, "train_lineage")]


@pytest.mark.parametrize("wrap", [lambda step: step, Interpreted])
def test_both_kinds_of_accumulation_step_by_the_mean_gradient(wrap):
    def step(x, y):
        loss, gradients = ms.value_and_grad(with_loss, None, optimizer.parameters)(x, y)
        return accumulate(loss, ops.identity(gradients)), ops.FloatStatus()(loss), ops.FloatStatus()(loss / 0)

    net, other = (nn.Dense(1, 1, "zeros", has_bias=False) for _ in range(2))
    with_loss, optimizer = nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.05)
    accumulate, step, weights = boost.GradientAccumulation(2, optimizer), wrap(step), []
    for batch in BATCHES * 2:
        assert [each.tolist() for each in step(*map(ms.Tensor, batch))[1:]] == [[0], [1]]
        weights.append(net.weight.item())
    whole = [(POINTS, 2 * POINTS)]
    assert weights == pytest.approx([0, descend(whole), descend(whole), descend(whole * 2)])

    in_parts = nn.GradAccumulationCell(nn.WithLossCell(other, nn.MSELoss()), 2)
    scaling = ms.FixedLossScaleManager(8)
    trainer = ms.build_train_network(in_parts, nn.SGD(other.trainable_params(), 0.05), loss_scale_manager=scaling)
    assert wrap(trainer)(*map(ms.Tensor, whole[0]))[0].item() == 10 + 50
    assert other.weight.item() == pytest.approx(descend(whole))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: model.train(2, BATCHES, initial_epoch=2), ValueError, "epoch must be at least 3"),
        (lambda model: model.train(1, []), ValueError, "no batches"),
        (lambda model: model.train(1, iter(BATCHES)), TypeError, "or a length"),
        (lambda model: model.train(1, [(POINTS,) * 3]), ValueError, "has 3 columns"),
        (lambda model: model.train(1, BATCHES, ms.LossMonitor), TypeError, r"write LossMonitor\(...\)"),
        (lambda model: model.train(1, BATCHES, sink_size=0), ValueError, "sink_size must be at least 1"),
        (lambda model: ms.Model(model.predict_network, keep_bn=True), ValueError, "no argument keep_bn"),
        (lambda model: ms.CheckpointConfig(enc_key=b"key"), NotImplementedError, "encrypts"),
    ],
)
def test_a_bad_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(line_model()[0])


def test_names_that_programs_import_from_the_top(caplog):
    ms.log.warning("rate %d", 3)
    assert caplog.messages == ["rate 3"]
    assert (ms.bool, ms.dtype.float, ms.long) == (ms.bool_, ms.float32, ms.int64)
    assert set(ms.train.__all__) - set(ms.__all__) == {"get_metrics", "names"}
    assert "bool" not in ms.__all__
    assert ms.FixedLossScaleManager is ms.amp.FixedLossScaleManager
    assert ms.lazy_inline(attrs=["size"])(abs) is ms.no_inline(abs) is ms.constexpr(abs) is abs
    with pytest.raises(NotImplementedError, match="mscc compile"):
        ms.export(nn.ReLU(), file_name="net", file_format="ONNX")
