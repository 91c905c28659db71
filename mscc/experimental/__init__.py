"""What MindSpore keeps under `experimental`."""

from mscc.experimental import optim

__all__ = ["optim"]
