"""Private names of MindSpore that programs import all the same."""


class _EagerExecutor:
    def sync(self) -> None:
        """Waits for eager operations. In mscc each has finished by the time that it returns."""


_pynative_executor = _EagerExecutor()
