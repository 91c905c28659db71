# Each target sets up what it needs in .venv. Choose the interpreter with `make PYTHON=python3.13 ...`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# More arguments for pytest, as in `make test TESTS="tests/cli/test_cli.py -x"`.
TESTS ?=
# How many random programs, which ones, and more options for the tester.
fuzz: COUNT ?= 5000
sanitize: COUNT ?= 600
SEED ?= 0
FUZZ ?=
TESTER = PYTHONPATH=tests $(BIN)/python -m random_programs --count $(COUNT) --seed $(SEED) $(FUZZ)
PEERS ?= build/peers
TORCH := torch==2.13.0
BENCHMARKS := yardstick operations twins fft sparse models control
ON_BOTH_TARGETS := tests/ir tests/primitives tests/transforms tests/passes tests/kernels tests/loops tests/functional \
	tests/ops/test_ops_compiled.py tests/staging/test_jit_control_flow.py \
	tests/staging/test_jit_dynamic_sizes.py tests/staging/test_jit_fallback.py tests/tensors/test_jit_writes.py
FASHION_MNIST ?= /usr/share/datasets/fashion-mnist

test test-slow test-cuda fuzz sanitize golden demo models bench-operations bench-twins bench-fft: export MSCC_CACHE_DIR := $(abspath build/cache)

.PHONY: bytecode fuzz-parsers bench test test-slow test-cuda fuzz sanitize accuracy gpu-check demo models golden reference lint clean
.PHONY: $(BENCHMARKS:%=bench-%)

test: bytecode
	$(BIN)/python -m pytest -n auto --dist worksteal $(TESTS)

test-slow: bytecode $(VENV)/.has-test-mpi
	$(BIN)/python -m pytest -n auto --dist worksteal -m slow $(TESTS)

test-cuda: bytecode
	MSCC_CUDA_EMULATE=1 $(BIN)/python -m pytest -n auto --dist worksteal --cuda $(or $(TESTS),$(ON_BOTH_TARGETS))

# Tests start Python hundreds of times, and it may be set not to write bytecode itself.
bytecode: $(VENV)/.has-test
	@$(BIN)/python -m compileall -q mscc

fuzz: $(VENV)/.has-test
	$(TESTER)

sanitize: $(VENV)/.has-test
	$(TESTER) --batch-size 20 --sanitize address
	$(TESTER) --batch-size 20 --sanitize thread

# Every float32 and a sample of float64, through each math function. MARCH=x86-64 gives the figures without FMA, and
# STRIDE=251 takes a minute.
accuracy:
	mkdir -p build
	$(CXX) -std=c++17 -O3 -ffp-contract=off -fno-math-errno -Wno-psabi -march=$(or $(MARCH),native) -Iruntime_cpp \
		tests/runtime_cpp/accuracy.cpp -o build/accuracy
	build/accuracy $(or $(STRIDE),1) 2000000

# It installs nothing, so it needs no network: PYTHON must have mscc's dependencies, pytest and the peers.
gpu-check:
	$(PYTHON) benchmarks/gpu/check.py --stages=$(STAGES) $(ON_BOTH_TARGETS)

# BENCH takes the options of one runner, such as --only; given to `make bench`, they are the yardstick's, which then runs
# alone. The loop keeps `make -j` from timing two at once.
bench:
	for name in $(if $(BENCH),yardstick,$(BENCHMARKS)); do $(MAKE) bench-$$name || exit; done

bench-yardstick: $(VENV)/.has-test $(PEERS)/.has-yardstick
	$(BIN)/python benchmarks/yardstick/run.py --launcher '$(abspath $(BIN))/mscc run' --peers-python $(PEERS)/bin/python \
		--engines mscc,jax,torch,inductor,ort,numba --json build/bench.json $(BENCH)

bench-operations bench-sparse bench-control: bench-%: bytecode $(PEERS)/.has-%
	$(BIN)/python benchmarks/$*/run.py --peers-python $(PEERS)/bin/python --json build/$@.json $(BENCH)

bench-twins: bytecode
	$(BIN)/python benchmarks/twins/run.py --json build/$@.json $(BENCH)

# Both engines take turns in one process.
bench-fft: bytecode
	$(BIN)/python -m pip install --quiet --disable-pip-version-check scipy
	$(BIN)/python benchmarks/fft/run.py --json build/$@.json $(BENCH)

bench-models: bytecode $(PEERS)/.has-models
	$(BIN)/python benchmarks/models/run.py --peers-python $(PEERS)/bin/python --exports build/exports \
		--json build/$@.json $(BENCH)

# The peers get an environment of their own, with one stamp for each benchmark's packages.
$(PEERS)/.has-yardstick: PACKAGES = $(TORCH) jax jaxlib numba onnxruntime onnx
$(PEERS)/.has-operations: PACKAGES = $(TORCH) numpy
$(PEERS)/.has-models: PACKAGES = $(TORCH) 'transformers>=4.40,<6' onnx onnxscript onnxruntime openvino
$(PEERS)/.has-sparse: PACKAGES = $(TORCH) scipy
$(PEERS)/.has-control: PACKAGES = casadi numpy
$(PEERS)/.has-%: | $(PEERS)/bin/pip
	$(PEERS)/bin/python -m pip install --quiet --disable-pip-version-check $(PACKAGES)
	@touch $@

$(PEERS)/bin/pip:
	$(PYTHON) -m venv $(PEERS)

# Needs Clang with libFuzzer. SECONDS_EACH is the time for each parser.
fuzz-parsers: $(VENV)/.has-test $(VENV)/.has-fuzz
	$(BIN)/python tests/parsers/fuzz.py --seconds $(or $(SECONDS_EACH),60)

demo: $(VENV)/.has-demo
	$(BIN)/mscc compile examples/digits/model.py -o out/digits \
		--entry 'train_step(f32[B,64], i32[B])' --entry 'classify(f32[B,64])'
	PYTHONPATH=out $(BIN)/python examples/digits/train.py

models: $(VENV)/.has-test $(VENV)/.has-models $(VENV)/.has-pytorch
	FASHION_MNIST=$(FASHION_MNIST) $(BIN)/python -m pytest examples/test_models.py

golden: $(VENV)/.has-test
	PYTHONPATH=tests $(BIN)/python tests/targets/cpu/test_golden.py
	PYTHONPATH=tests $(BIN)/python tests/targets/cuda/test_cuda_golden.py

reference: $(VENV)/.has-test
	$(BIN)/python docs/generate

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy mscc/mint/nn/functional.py  # Its stub hides it from the line above.
	$(BIN)/lint-imports

clean:
	rm -rf build dist out $(VENV)

# One stamp for each of pyproject.toml's extras.
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
