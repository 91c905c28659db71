"""A save or a rebuild loses nothing of the user's, and opens nothing to others."""

import os
import shutil
import stat
import struct

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.command_line import compile_to, contents, error_of, load, mscc, output_of, write_program

import mscc as ms
from mscc.ir import TensorType, Weight
from mscc.toolchain.package import write_package

MANIFEST = '{"generator": "mscc", "name": "net", "files": ["manifest.json", "net.cpp", "weights.safetensors"]}'
PROGRAM = """
    gain = ms.Parameter(ms.Tensor([2.0]), name="gain")

    def train(step):
        ops.assign_add(gain, step)
"""


def write(folder, value=1, source=None, **more):
    array = np.float32([value])
    files = {"manifest.json": MANIFEST, "net.cpp": f"// {value}", **more}
    return write_package(folder, files, {Weight("w", TensorType.of(array)): array}, None, weights_source=source)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def net(tmp_path):
    write(tmp_path / "net")
    return tmp_path / "net"


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    place = tmp_path_factory.mktemp("trainer")
    return compile_to(place / "trainer", write_program(place / "model.py", PROGRAM), "train(f32[1])")


@pytest.fixture(params=["package", "checkpoint"])
def save(request, trainer):
    if request.param == "package":
        return load(trainer).Model().save
    return lambda path: ms.save_checkpoint({"gain": ms.Tensor([2.0])}, path)


@pytest.mark.parametrize("has_record", [True, False])
def test_the_users_files_stay_at_any_depth(net, has_record):
    own = ["include/board.h", "include/mscc/board.h", "include/mscc/cuda/board.h", "net.cu", "runs/1/__pycache__/log"]
    for name in own:
        (net / name).parent.mkdir(parents=True, exist_ok=True)
        (net / name).write_text(name)
    (net / "empty").mkdir()
    (net / "include/elsewhere").symlink_to("../../absent")
    os.mkfifo(net / "pipe")
    if not has_record:
        (net / "generated.sha256").unlink()
    with (net / own[-1]).open("a") as log:
        assert write(net) == []
        log.write(" goes on")

    assert [(net / name).read_text() for name in own] == [*own[:-1], f"{own[-1]} goes on"]
    assert (net / "empty").is_dir() and (net / "pipe").is_fifo()
    assert os.readlink(net / "include/elsewhere") == "../../absent"
    assert [path.name for path in net.parent.iterdir()] == ["net"]


def test_what_only_the_earlier_build_generated_goes(tmp_path, net):
    write(tmp_path / "other/net", **{"net.cu": ""})
    write(tmp_path / "other/net")
    assert contents(tmp_path / "other/net") == contents(net)


def test_an_edited_file_and_one_in_the_way_are_kept_aside(net):
    (net / "net.cpp").write_text("edited")
    (net / "net.hpp").write_text("mine")
    assert write(net, 2, **{"net.hpp": "new"}) == ["backup-1/net.cpp", "backup-1/net.hpp"]
    (net / "net.cpp").write_text("edited again")
    assert write(net, 3) == ["backup-2/net.cpp"]
    texts = {
        "net.cpp": "// 3",
        "backup-1/net.cpp": "edited",
        "backup-1/net.hpp": "mine",
        "backup-2/net.cpp": "edited again",
    }
    assert {name: (net / name).read_text() for name in texts} == texts


def test_a_rebuild_keeps_permissions(net):
    (net / "runs").mkdir()
    (net / "runs/log").write_text("")
    modes = {
        "runs/log": 0o400,
        "runs": 0o500,
        "include": 0o750,
        "weights.safetensors": 0o600,
        "net.cpp": 0o640,
        ".": 0o700,
    }
    for name, mode in modes.items():
        (net / name).chmod(mode)
    write(net, 2)
    assert {name: mode_of(net / name) for name in modes} == modes
    assert load_file(net / "weights.safetensors")["w"] == 2


def test_weights_of_unknown_origin_are_kept_aside(net):
    (net / "generated.sha256").unlink()
    assert write(net, 2) == ["backup-1/weights.safetensors"]
    assert [load_file(net / name / "weights.safetensors")["w"] for name in (".", "backup-1")] == [2, 1]


def test_linked_weights_are_neither_replaced_nor_written_through(net, tmp_path):
    weights, shared = net / "weights.safetensors", tmp_path / "shared.safetensors"
    weights.rename(shared)
    weights.symlink_to("../shared.safetensors")
    with pytest.raises(FileExistsError, match="is a link"):
        write(net, 2)
    assert write(net, 1) == [] and weights.is_symlink()
    assert write(net, 2, source=weights) == ["backup-1/weights.safetensors"]
    assert (net / "backup-1/weights.safetensors").samefile(shared) and load_file(shared)["w"] == 1


def test_trained_weights_stop_a_rebuild_until_it_is_told_what_to_do(trainer, tmp_path):
    folder = shutil.copytree(trainer, tmp_path / "trainer")
    weights, model = folder / "weights.safetensors", load(folder).Model()
    model.train([5])
    model.save(weights)
    before = contents(folder)
    build = "compile", trainer.parent / "model.py", "-o", folder, "--entry=train(f32[1])", "--emit-only"

    assert f"keep them with --weights {weights}" in error_of(mscc(*build))
    assert contents(folder) == before
    output_of(mscc(*build, "--weights", weights))
    assert "trained ones" in error_of(mscc(*build))  # It is still their only copy.
    assert load_file(weights)["gain"] == 7
    weights.rename(folder / "trained.safetensors")
    output_of(mscc(*build))
    assert load_file(weights)["gain"] == 2


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o664])
def test_a_save_keeps_the_mode_and_the_owner(save, mode, tmp_path):
    path = tmp_path / "state.safetensors"
    path.touch()
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    save(path)
    assert (mode_of(path), path.stat().st_uid, path.stat().st_gid) == (mode, before.st_uid, before.st_gid)
    assert load_file(path)["gain"] == 2


def test_a_save_keeps_the_access_control_list(save, tmp_path):
    path, name, nobody = tmp_path / "state.safetensors", "system.posix_acl_access", 2**32 - 1
    # The owner and user 1234 may read it, and its group may not, although the mode's bits for the group say so.
    rules = [(0x01, 6, nobody), (0x02, 4, 1234), (0x04, 0, nobody), (0x10, 4, nobody), (0x20, 0, nobody)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *rule) for rule in rules)
    path.touch()
    try:
        os.setxattr(path, name, access)
    except (OSError, AttributeError):
        pytest.skip("this file system has no access control lists")
    save(path)
    assert os.getxattr(path, name) == access


def test_a_save_goes_through_links_even_to_a_file_that_is_not_there_yet(save, tmp_path):
    (tmp_path / "runs").mkdir()
    latest, best = tmp_path / "latest.safetensors", tmp_path / "runs/best"
    latest.symlink_to("runs/best")
    best.symlink_to("7.safetensors")
    for _ in range(2):
        save(latest)
        assert latest.is_symlink() and best.is_symlink() and load_file(tmp_path / "runs/7.safetensors")["gain"] == 2
        latest.write_bytes(b"older")


def test_a_save_replaces_neither_a_pipe_nor_a_loop_of_links(save, tmp_path):
    pipe, loop = tmp_path / "pipe.safetensors", tmp_path / "loop.safetensors"
    os.mkfifo(pipe)
    loop.symlink_to(loop.name)
    for path in (pipe, loop):
        with pytest.raises(OSError, match=path.name):
            save(path)
    assert pipe.is_fifo() and loop.is_symlink() and len(list(tmp_path.iterdir())) == 2
