"""Makes a failing script smaller, by greedy edits of its syntax tree. Plain Python weeds out those that break it."""

import ast
import itertools
import warnings


def _replacements(node):
    """Lists of smaller nodes that could take its place."""
    if isinstance(node, ast.stmt):
        yield []
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield from filter(None, (getattr(node, part, []) for part in ("body", "orelse", "finalbody")))
    elif isinstance(node, ast.ExceptHandler):
        yield []
    elif isinstance(node, ast.expr) and not isinstance(node, ast.Constant | ast.Name | ast.Attribute):
        yield [ast.Constant(1)]
        yield from ([child] for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))


def _places(tree, kind):
    """Each (parent, field, index) that holds such a node, outer ones first and later ones first."""
    for parent in ast.walk(tree):
        for field, value in ast.iter_fields(parent):
            children = list(enumerate(value)) if isinstance(value, list) else [(None, value)]
            if field not in ("decorator_list", "func", "targets", "target") and not _is_data(parent):
                yield from ((parent, field, at) for at, child in reversed(children) if isinstance(child, kind))


def _is_data(node):
    return isinstance(node, ast.Call | ast.List) and not any(
        isinstance(x, ast.Name) and x.id != "ms" for x in ast.walk(node)
    )


def _edits(source, kind, number):
    """The sources that differ from this one at its place of that number, or None if it has no such place."""
    tree = ast.parse(source)
    if not (place := next(itertools.islice(_places(tree, kind), number, None), None)):
        return None
    parent, field, at = place
    old, edited = getattr(parent, field), []
    for new in _replacements(old if at is None else old[at]):
        setattr(parent, field, new[0] if at is None else [*old[:at], *new, *old[at + 1 :]])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", SyntaxWarning)
                compile(text := ast.unparse(tree) + "\n", "", "exec")
        except (SyntaxError, ValueError):
            continue
        edited.append(text)
    return edited


def reduced(source, still_fails):
    """A script that no one edit can make smaller."""
    while True:
        start = source
        for kind in (ast.stmt | ast.ExceptHandler, ast.expr):
            number = 0
            while (edits := _edits(source, kind, number)) is not None:
                smaller = next((each for each in edits if len(each) < len(source) and still_fails(each)), None)
                source, number = (smaller, number) if smaller else (source, number + 1)
        if source == start:
            return source
