"""Decides which entry of a checkpoint belongs to which weight.

An entry may have a prefix, as `network.fc.weight` does for `fc.weight`. An optimizer names its state in the same way,
`moments.fc.weight`, and gives it the same shape, so only the names can keep it out of the weight.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

# The prefixes of the state of MindSpore's optimizers and of mscc's.
_STATE = re.compile(
    r"accu_grads|accum|accum_update|adam_[mv]|ax_|exp_avg\w*|exp_inf|lamb_[mv]|max_exp_avg_sq|mean_grad"
    r"|mean_square|moment[12s]|momentum_buf|mu_product|step_size|vhat"
)
# These could also name a layer, so each marks state only beside the other state of its optimizer.
_STATE_BESIDE = {
    "ax": "eta",
    "eta": "ax",
    "linear": "moments",
    "moment": "mean_square",
    "prev": "step_size",
    "stat": "accum",
    r"mu_(\w+)": r"eta_\1",
    r"eta_(\w+)": r"mu_\1",
}


def match_names(names: Sequence[str], keys: Collection[str], left_out: Collection[str] = ()) -> dict[str, str]:
    """Maps each of the names that a checkpoint has to its key there: the name itself, or the name after a prefix.

    `left_out` are the keys that the file has and the user dropped. They fill nothing, but show what the others are.
    """
    matched = {name: name for name in names if name in keys}
    missing = set(names) - matched.keys()
    if not missing:
        return matched
    stored = dict.fromkeys([*keys, *left_out])
    # A prefix that repeats the file's own names holds a second set of values, such as an average or a custom
    # optimizer's state. It serves only for one who has chosen that set alone.
    repeating = {prefix for key in stored for prefix, tail in _splits(key) if tail in stored}
    barred = tuple(prefix for prefix in repeating if not all(key.startswith(prefix) for key in keys))
    offers: dict[str, dict[str, str]] = {}
    for key in stored:
        if key not in matched:
            for prefix, tail in _splits(key):
                if tail in missing and not (prefix.startswith(barred) or _is_state(prefix, tail, stored)):
                    offers.setdefault(prefix, {})[tail] = key
    offers = {prefix: offer for prefix, offer in offers.items() if any(key in keys for key in offer.values())}
    for prefix, whole in sorted(offers.items(), key=lambda item: -len(item[1])):
        taken = set(matched.values())
        offer = {name: key for name, key in whole.items() if name not in matched and key not in taken}
        rivals = [other for other in offers if other != prefix and offers[other].keys() == whole.keys()]
        if offer and rivals:
            raise RuntimeError(
                f"the checkpoint has {listing(list(offer))} after both `{prefix}` and `{rivals[0]}`; "
                "choose one, as `load_checkpoint(..., specify_prefix=...)` does"
            )
        matched |= offer
    # A name whose own entry was left out stays unfilled; no lower-ranked prefix has had the chance to fill it.
    return {name: key for name, key in matched.items() if key in keys}


def match_buffers(
    names: Sequence[str], matched: Mapping[str, str], keys: Collection[str], left_out: Collection[str] = ()
) -> dict[str, str]:
    """Returns the keys of a network's buffers, after the prefixes through which its Parameters were `matched`.

    Many files have no buffers, so under any other prefix a name such as `weight` is likely another layer's.
    """
    prefixes = [prefix for prefix, _ in Counter(key.removesuffix(name) for name, key in matched.items()).most_common()]
    free = {*keys, *left_out} - set(matched.values())
    found = {name: [prefix + name for prefix in prefixes or [""] if prefix + name in free] for name in names}
    return {name: offers[0] for name, offers in found.items() if offers and offers[0] in keys}


def listing(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + rest


def _splits(key: str) -> Iterator[tuple[str, str]]:
    return ((key[: at + 1], key[at + 1 :]) for at, letter in enumerate(key) if letter == ".")


def _is_state(prefix: str, tail: str, stored: Collection[str]) -> bool:
    parts = prefix.split(".")[:-1]
    for at, part in enumerate(parts):
        partners = (found.expand(other) for own, other in _STATE_BESIDE.items() if (found := re.fullmatch(own, part)))
        if _STATE.fullmatch(part) or any(
            ".".join([*parts[:at], each, *parts[at + 1 :], tail]) in stored for each in partners
        ):
            return True
    return False
