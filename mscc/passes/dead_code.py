"""The dead code pass. It lives among the transforms, since they need it too."""

from mscc.transforms.dead_code import remove_dead_code

__all__ = ["remove_dead_code"]
