"""How `robot.py` is compiled, and how programs are built against it."""

from pathlib import Path

from support.command_line import CXX, output_of, run

HERE = Path(__file__).parent
ENTRIES = [
    "predict(f32[B,160])",
    "gram(f32[M,N])",
    "collect(f32[N])",
    "settle(f32[])",
    "slopes(f32[N])",
    "counted(i64[N])",
    "sum_below(i64[])",
]
STRICT = ("-pedantic", "-Wall", "-Wextra", "-Werror")


def link(source, output, *packages):
    language = ("-x", "c", "-std=c99") if source.suffix == ".c" else ("-std=c++17",)
    places = [flag for each in packages for flag in (f"-I{each}", f"-L{each}", f"-Wl,-rpath,{each}", f"-l{each.name}")]
    output_of(run(*CXX, *language, *STRICT, "-pthread", source, *places, "-o", output))
    return output
