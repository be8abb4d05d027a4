"""Hands Python's own syntax tree to membisect, in the layout that bisect/reduce/syntax/tree.hpp describes."""

# ruff: noqa: ANN401 (the classes of ast differ between releases of Python)
from __future__ import annotations

import ast
import json
import os
from typing import Any, Iterable

OPERATORS = dict(
    pair.split(":", 1)
    for pair in (  # noqa: SIM905
        "Add:+,Sub:-,Mult:*,MatMult:@,Div:/,Mod:%,Pow:**,LShift:<<,RShift:>>,BitOr:|,BitXor:^,BitAnd:&,"
        "FloorDiv://,And:and,Or:or,Invert:~,Not:not,UAdd:+,USub:-,Eq:==,NotEq:!=,Lt:<,LtE:<=,Gt:>,GtE:>=,"
        "Is:is,IsNot:is not,In:in,NotIn:not in,Await:await,Yield:yield,YieldFrom:yield from"
    ).split(",")
)
BRACKETS = {"ListComp": "[]", "SetComp": "{}", "GeneratorExp": "()"}
COMMANDS = {"Return": "return", "Expr": "", "Pass": "pass", "Break": "break", "Continue": "continue"}


def make(kind: str, text: str = "", parts: Iterable[Any] = (), line: int = 0) -> list[Any]:
    return [kind, text, list(parts), line]


def target(name: str | None) -> list[Any]:
    return make("target", name) if name else make("none")


def operator(node: ast.AST) -> str:
    return OPERATORS[type(node).__name__]


class Exporter:
    def __init__(self, source: str) -> None:
        self.source = source

    def group(self, nodes: Iterable[Any]) -> list[Any]:
        return make("group", "", map(self.expression, nodes))

    def verbatim(self, node: ast.AST) -> list[Any]:
        return make("verbatim", ast.get_source_segment(self.source, node) or "")

    def block(self, statements: Iterable[Any]) -> list[Any]:
        return make("block", "", [[*each[:3], s.lineno] for s in statements for each in self.statement(s)])

    def statement(self, s: Any) -> list[list[Any]]:
        kind = type(s).__name__
        if kind == "Import":
            return [
                make("import", a.name, [target(a.asname or a.name.split(".")[0]), make("verbatim", word)])
                for a in s.names
                for word in ["as" if a.asname else ""]
            ]
        if kind == "ImportFrom":
            return [
                make(
                    "import_from", "." * s.level + (s.module or ""), [target(name), make("verbatim", a.name)]
                )
                for a in s.names
                for name in [None if a.name == "*" else a.asname or a.name]
            ]
        prefix = "async " if kind.startswith("Async") else ""
        return [self.compound(s, kind[len(prefix.strip()) :], prefix) or self.simple(s, kind)]

    def compound(self, s: Any, kind: str, prefix: str) -> list[Any] | None:
        value, block = self.expression, self.block
        if kind == "FunctionDef":
            head = [target(s.name), self.group(s.decorator_list), self.parameters(s.args), value(s.returns)]
            return make("function", prefix + "def", [*head, block(s.body)])
        if kind == "ClassDef":
            head = [target(s.name), self.group(s.decorator_list), self.group(s.bases + s.keywords)]
            return make("class", "class", [*head, block(s.body)])
        if kind == "For":
            return make(
                "for", prefix + "for", [value(s.target), value(s.iter), block(s.body), block(s.orelse)]
            )
        if kind in ("While", "If"):
            return make(kind.lower(), kind.lower(), [value(s.test), block(s.body), block(s.orelse)])
        if kind == "With":
            return make("with", prefix + "with", [self.group(s.items), block(s.body)])
        if kind in ("Try", "TryStar"):
            word = "except" if kind == "Try" else "except*"
            handlers = [
                make("handler", word, [value(h.type), target(h.name), block(h.body)]) for h in s.handlers
            ]
            return make(
                "try",
                "try",
                [block(s.body), make("group", "", handlers), *map(block, (s.orelse, s.finalbody))],
            )
        if kind == "Match":
            cases = [
                make("case", "case", [self.pattern(c.pattern), value(c.guard), block(c.body)])
                for c in s.cases
            ]
            return make("match", "match", [value(s.subject), make("group", "", cases)])
        return None

    def pattern(self, pattern: ast.AST) -> list[Any]:
        """Its text, with the names that it reads and binds."""
        names = [self.expression(n) for n in ast.walk(pattern) if isinstance(n, ast.Name)]
        bound = [getattr(n, "name", None) or getattr(n, "rest", None) for n in ast.walk(pattern)]
        text = " ".join(self.verbatim(pattern)[1].splitlines())
        return make("verbatim", text, names + [target(name) for name in bound if name])

    def simple(self, s: Any, kind: str) -> list[Any]:
        value = self.expression
        if kind in ("Assign", "TypeAlias"):
            return make(
                "assignment", "", map(value, [*(s.targets if kind == "Assign" else [s.name]), s.value])
            )
        if kind == "AugAssign":
            return make("augmented", operator(s.op), [value(s.target), value(s.value)])
        if kind == "AnnAssign":
            return make("annotated", "", [value(s.target), value(s.annotation), value(s.value)])
        if kind in ("Global", "Nonlocal"):
            return make("command", kind.lower(), [make("name", name) for name in s.names])
        if kind == "Delete":
            return make("command", "del", map(value, s.targets))
        if kind in ("Raise", "Assert"):
            parts = (s.exc, s.cause) if kind == "Raise" else (s.test, s.msg)
            return make("command", kind.lower(), map(value, filter(None, parts)))
        return make("command", COMMANDS[kind], map(value, filter(None, [getattr(s, "value", None)])))

    def parameters(self, a: ast.arguments) -> list[Any]:
        def one(arg: ast.arg | None, default: Any = None, stars: str = "") -> list[Any]:
            parts = [target(arg.arg if arg else None), self.expression(arg and arg.annotation)]
            return make("parameter", stars, [*parts, self.expression(default)])

        positional = a.posonlyargs + a.args
        missing: list[Any] = [None] * (len(positional) - len(a.defaults))
        parts = list(map(one, positional, missing + a.defaults))
        if a.posonlyargs:
            parts.insert(len(a.posonlyargs), one(None, stars="/"))
        if a.vararg or a.kwonlyargs:
            parts.append(one(a.vararg, stars="*"))
        parts += map(one, a.kwonlyargs, a.kw_defaults)
        return make("group", "", parts + ([one(a.kwarg, stars="**")] if a.kwarg else []))

    def template(self, joined: Any, values: list[Any]) -> str:
        """An f-string becomes a call of format, whose quoting is the same in every Python."""
        text = ""
        for piece in joined.values:
            if isinstance(piece, ast.Constant):
                text += str(piece.value).replace("{", "{{").replace("}", "}}")
                continue
            values.append(self.expression(piece.value))
            text += "{" + ("!" + chr(piece.conversion) if piece.conversion > 0 else "")
            text += (":" + self.template(piece.format_spec, values) if piece.format_spec else "") + "}"
        return text

    def expression(self, e: Any) -> list[Any]:
        kind, value = type(e).__name__, self.expression
        if e is None:
            return make("none")
        if kind == "Name":
            return make("target" if isinstance(e.ctx, ast.Store) else "name", e.id)
        if kind == "Constant":
            text = "..." if e.value is ... else repr(e.value)
            return make("constant", "1e999" if text == "inf" else text)
        if kind == "JoinedStr":
            values: list[Any] = []
            method = make("attribute", "format", [make("constant", repr(self.template(e, values)))])
            return make("call", "", [method, *values])
        if kind == "Attribute":
            return make("member" if isinstance(e.ctx, ast.Store) else "attribute", e.attr, [value(e.value)])
        if kind == "Call":
            return make("call", "", map(value, [e.func, *e.args, *e.keywords]))
        if kind == "keyword":
            return make("keyword" if e.arg else "starred", e.arg or "**", [value(e.value)])
        if kind == "Starred":
            return make("starred", "*", [value(e.value)])
        if kind == "withitem":
            return make("alias", "", [value(e.context_expr), value(e.optional_vars)])
        if kind == "Subscript":
            return make("subscript", "", [value(e.value), value(e.slice)])
        if kind == "Index":
            return value(e.value)
        if kind == "Slice":
            return make("slice", "", map(value, (e.lower, e.upper, e.step)))
        if kind in ("Tuple", "List", "Set", "ExtSlice"):
            return make(
                kind.lower().replace("extslice", "tuple"),
                "",
                map(value, e.dims if kind == "ExtSlice" else e.elts),
            )
        if kind == "Dict":
            return make("dict", "", map(self.pair, e.keys, e.values))
        if kind in BRACKETS or kind == "DictComp":
            element = value(e.elt) if kind in BRACKETS else self.pair(e.key, e.value)
            return make("comprehension", BRACKETS.get(kind, "{}"), [element, *map(value, e.generators)])
        if kind == "comprehension":
            return make(
                "clause", "async for" if e.is_async else "for", map(value, [e.target, e.iter, *e.ifs])
            )
        if kind == "Lambda":
            return make("lambda", "", [self.parameters(e.args), value(e.body)])
        return self.operation(e, kind)

    def pair(self, key: Any, item: Any) -> list[Any]:
        if key is None:
            return make("starred", "**", [self.expression(item)])
        return make("pair", "", map(self.expression, (key, item)))

    def operation(self, e: Any, kind: str) -> list[Any]:
        value = self.expression
        if kind == "BinOp":
            return make("binary", operator(e.op), [value(e.left), value(e.right)])
        if kind == "BoolOp":
            return make("binary", operator(e.op), map(value, e.values))
        if kind == "NamedExpr":
            return make("binary", ":=", [value(e.target), value(e.value)])
        if kind == "UnaryOp":
            return make("unary", operator(e.op), [value(e.operand)])
        if kind in OPERATORS:
            return make("unary", operator(e), [value(e.value)])
        if kind == "IfExp":
            return make("conditional", "", map(value, (e.body, e.test, e.orelse)))
        if kind == "Compare":
            rest = [
                p
                for op, right in zip(e.ops, e.comparators)
                for p in (make("verbatim", operator(op)), value(right))
            ]
            return make("comparison", "", [value(e.left), *rest])
        return self.verbatim(e)


def tree_of(source: str) -> list[Any]:
    return Exporter(source).block(ast.parse(source).body)


def tell(*record: Any) -> None:
    """One line, which membisect picks out of whatever else is printed."""
    text = f"\n@membisect {json.dumps(record)}\n".encode()
    while text:
        text = text[os.write(OUTPUT, text) :]


def export(sources: list[str]) -> None:
    """The sources come in hexadecimal, since a file may have any encoding."""
    from importlib.util import decode_source

    for source in sources:
        tell(*tree_of(decode_source(bytes.fromhex(source))))


OUTPUT = os.dup(1)
