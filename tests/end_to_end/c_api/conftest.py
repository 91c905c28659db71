"""One program that has a little of everything, compiled once for the tests of this folder."""

import pytest
from robot_program import ENTRIES, HERE
from support.command_line import compile_to


@pytest.fixture(scope="session")
def robot(tmp_path_factory):
    flags = ("--max-trips=40", "--embed-weights", "--threads=3")
    return compile_to(tmp_path_factory.mktemp("c_api") / "robot", HERE / "robot.py", *ENTRIES, flags=flags)
