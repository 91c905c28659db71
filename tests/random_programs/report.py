"""The table that ends a run. It shows refusals, so that they cannot take the place of compiling unnoticed."""

from collections import Counter
from typing import NamedTuple

import click

# Of the Python side's programs. A run must be long enough for the share to mean something.
MAX_REFUSED_SHARE, _MIN_SCRIPTS = 0.15, 200
_REASONS_SHOWN = 12


class Row(NamedTuple):
    """What a run counts programs by."""

    # A tensor program's configuration, or a script's theme.
    group: str
    is_script: bool = False
    # Why mscc refused it, if it did.
    refusal: str = ""


def report(tally, failed):
    """Prints it, and says whether too many programs were refused."""
    sizes, refused, reasons = Counter(), Counter(), Counter()
    for row, size in tally.items():
        sizes[row.is_script, row.group] += size
        if row.refusal:
            refused[row.group] += size
            reasons[row.refusal] += size
    for (is_script, group), size in sorted(sizes.items()):
        click.echo(f"{size:6}  Python side, {group}: {refused[group]} refused" if is_script else f"{size:6}  {group}")
    click.echo(f"{tally.total():6}  programs, of which {failed} failed and {refused.total()} were refused")
    if reasons:
        click.echo("\nThe commonest refusals:")
        for reason, size in reasons.most_common(_REASONS_SHOWN):
            click.echo(f"{size:6}  {reason[:110]}")
    scripts = sum(size for row, size in tally.items() if row.is_script)
    refused_scripts = sum(size for row, size in tally.items() if row.is_script and row.refusal)
    is_too_many = scripts >= _MIN_SCRIPTS and refused_scripts > MAX_REFUSED_SHARE * scripts
    if is_too_many:
        click.echo(f"\nFAILED: more than {MAX_REFUSED_SHARE:.0%} of the Python side's programs were refused")
    return is_too_many
