"""What a line of source does with the number that it takes from a tensor.

A bool or an int cannot be followed while the program runs, since C code uses it without calling Python. So
the value is followed through the source of its function instead.
"""

from __future__ import annotations

import ast
import enum
import functools
import re
import tokenize

_CONVERSIONS = re.compile(r"item|tolist|numpy|int|float|bool")
_OUTPUT = re.compile(
    r"print|str|repr|format|write|log.*|.*_log|debug|info|warn.*|error|add_scalars?|set_postfix|set_description"
)
_PASSING_ON = re.compile(r"item|tolist|numpy|int|float|bool|round|abs|sum|mean|min|max")
_FINITENESS = re.compile(r"isnan|isinf|isfinite")
_TESTS = (ast.If, ast.IfExp, ast.While, ast.Assert)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Fate(enum.IntEnum):
    LOGGED = 0  # printed, added to a tally, or checked for sanity
    FLOAT_ESCAPES = 1  # as ESCAPES, but as a float, which is seldom a size
    ESCAPES = 2  # returned, stored or passed to code that is not followed
    DECIDES = 3


@functools.lru_cache(maxsize=None)
def fate_at(path: str, line: int) -> Fate:
    try:
        with tokenize.open(path) as file:
            return _Source(ast.parse(file.read())).fate_at(line)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return Fate.ESCAPES


def _calls(node: ast.AST | None, names: re.Pattern[str]) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return names.fullmatch(getattr(node.func, "attr", None) or getattr(node.func, "id", "")) is not None


def _covers(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", line + 1) <= line <= getattr(node, "end_lineno", 0))


def _only_complains(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Raise) or _calls(getattr(statement, "value", None), _OUTPUT)


def _is_sanity_check(test: ast.If | ast.IfExp | ast.While | ast.Assert) -> bool:
    """The guess passes such a check as a healthy run's value does, or else the program says so."""
    if isinstance(test, ast.Assert) or any(_calls(node, _FINITENESS) for node in ast.walk(test.test)):
        return True
    return (
        isinstance(test, ast.If)
        and not test.orelse
        and _only_complains(test.body[-1])
        and all(
            _only_complains(each) or isinstance(getattr(each, "value", None), (ast.JoinedStr, ast.Constant))
            for each in test.body
        )
    )


class _Source:
    def __init__(self, module: ast.Module) -> None:
        self.module = module
        self.parents = {child: node for node in ast.walk(module) for child in ast.iter_child_nodes(node)}
        self.followed: set[str] = set()

    def fate_at(self, line: int) -> Fate:
        here = [node for node in self.parents if _covers(node, line)]
        # The frame does not say which part of the line read the number, so the worst of them counts.
        sources: list[ast.AST] = []
        sources += [node.test for node in here if isinstance(node, _TESTS) and _covers_test(node, line)]
        sources += [
            node for node in here if _calls(node, _CONVERSIONS) or isinstance(node, ast.FormattedValue)
        ]
        if not sources:
            sources = [node for node in here if _calls(node, _OUTPUT) or _calls(node, _PASSING_ON)]
        return max(map(self.fate_of, sources), default=Fate.DECIDES)

    def fate_of(self, node: ast.AST, escape: Fate = Fate.ESCAPES) -> Fate:
        if isinstance(node, ast.FormattedValue) or _calls(node, _OUTPUT):
            return Fate.LOGGED
        if getattr(getattr(node, "func", None), "id", "") == "float" or isinstance(
            getattr(node, "op", None), ast.Div
        ):
            escape = Fate.FLOAT_ESCAPES
        parent = self.parents[node]
        if isinstance(parent, _TESTS) and node is parent.test:
            return Fate.LOGGED if _is_sanity_check(parent) else Fate.DECIDES
        if isinstance(parent, (ast.Slice, ast.comprehension)) or getattr(parent, "slice", None) is node:
            return Fate.DECIDES
        if isinstance(parent, ast.Expr):
            return Fate.LOGGED
        if isinstance(parent, ast.AugAssign):
            return self.fate_in(parent.target, Fate.LOGGED)
        if isinstance(parent, ast.Assign):
            return max(self.fate_in(target, escape) for target in parent.targets)
        if isinstance(parent, ast.Call) and getattr(parent.func, "attr", "") in (
            "append",
            "extend",
            "update",
        ):
            return self.fate_in(getattr(parent.func, "value", parent), Fate.LOGGED)
        if isinstance(parent, ast.Call) and not (_calls(parent, _PASSING_ON) or _calls(parent, _OUTPUT)):
            return escape
        return escape if isinstance(parent, ast.stmt) else self.fate_of(parent, escape)

    def fate_in(self, target: ast.AST, escape: Fate) -> Fate:
        """Of a variable, by all its uses in the function."""
        if not isinstance(target, ast.Name):
            return escape
        if target.id in self.followed:
            return Fate.LOGGED
        self.followed.add(target.id)
        scope: ast.AST = target
        while scope is not self.module and not isinstance(scope, _FUNCTIONS):
            scope = self.parents[scope]
        names = [node for node in ast.walk(scope) if isinstance(node, ast.Name) and node.id == target.id]
        return max(
            (self.fate_of(use, escape) for use in names if isinstance(use.ctx, ast.Load)), default=Fate.LOGGED
        )


def _covers_test(node: ast.If | ast.IfExp | ast.While | ast.Assert, line: int) -> bool:
    return line == node.lineno or _covers(node.test, line)
