"""Private names of MindSpore that programs import all the same."""

from mscc.nn import activations as _activations

# The kinds of activation by name.
_activation = _activations._BY_NAME


class _EagerExecutor:
    def sync(self) -> None:
        """Waits for eager operations. In mscc each has finished by the time that it returns."""


_pynative_executor = _EagerExecutor()
