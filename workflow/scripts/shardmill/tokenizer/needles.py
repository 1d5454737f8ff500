"""Tell from a template's source which texts it must treat alike.

A template can learn something about a text only through comparisons, string methods and filters. If
all that it uses are known here, then two texts without any of its *needles* take the same path.
"""

from typing import NamedTuple

from jinja2 import nodes

LEAST_CHARACTERS = 17  # more than any number in the template, with which it may compare a length
_SEARCHES = {"startswith", "endswith", "split", "rsplit", "replace", "partition", "find", "count"}
_STRIPS = {"strip", "lstrip", "rstrip", "trim"}
# These show nothing of a text but its length, or change it in a way that a stand-in reveals.
_BLIND = {"length", "tojson", "string", "safe", "default", "join", "list", "items", "dictsort"}
_BLIND |= {"first", "last", "selectattr", "rejectattr"}
_TYPE_TESTS = {
    "defined",
    "undefined",
    "none",
    "string",
    "mapping",
    "iterable",
    "sequence",
    "boolean",
}
_TYPE_TESTS |= {"true", "false", "number", "integer", "float", "equalto", "eq", "ne", "odd", "even"}


class Needles(NamedTuple):
    inside: tuple[str, ...]
    at_ends: tuple[str, ...]

    def are_absent(self, text: str) -> bool:
        if len(text) < LEAST_CHARACTERS or text[0].isspace() or text[-1].isspace():
            return False
        at_ends = text.startswith(self.at_ends) or text.endswith(self.at_ends)
        return not (at_ends or any(map(text.__contains__, self.inside)))


def needles_of(template: nodes.Template) -> Needles | None:
    """None if it may look at a text in some other way."""
    constants = [node.value for node in template.find_all(nodes.Const)]
    searched: list[nodes.Expr] = []
    is_known = all(abs(own) < LEAST_CHARACTERS for own in constants if isinstance(own, int | float))
    is_known &= all(node.name in _TYPE_TESTS for node in template.find_all(nodes.Test))
    for node in template.find_all(nodes.Compare):
        for left, right in zip(
            [node.expr, *(own.expr for own in node.ops)], node.ops, strict=False
        ):
            if right.op in ("in", "notin") and not isinstance(right.expr, nodes.List | nodes.Tuple):
                searched.append(left)
            elif right.op not in ("eq", "ne", "in", "notin"):
                is_known &= not any(map(_is_text, (left, right.expr)))
    methods = {
        id(call.node): call.args
        for call in template.find_all(nodes.Call)
        if isinstance(call.node, nodes.Getattr)
    }
    uses = [(node.name, node.args) for node in template.find_all(nodes.Filter)]
    attributes = (node for node in template.find_all(nodes.Getattr) if id(node) in methods)
    uses += [(node.attr, methods[id(node)]) for node in attributes if hasattr("", node.attr)]
    for name, arguments in uses:
        if name in _SEARCHES and arguments:
            searched.append(arguments[0])
        elif name in _STRIPS:
            is_known &= all(_is_text(own) and own.as_const().isspace() for own in arguments)
        elif name.endswith("attr"):
            is_known &= name in _BLIND and all(map(_is_text, arguments))
            is_known = is_known and all(own.as_const() in _TYPE_TESTS for own in arguments[1:2])
        else:
            is_known &= name in _BLIND
    if not (is_known and all(map(_is_text, searched))):
        return None
    # A slice of a text may be compared with any constant.
    ends = {own.strip() for own in constants if isinstance(own, str)} - {""}
    return Needles(tuple({node.as_const() for node in searched}), tuple(ends))


def _is_text(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Const) and isinstance(node.value, str)
