"""What can be told about a Python file by parsing it."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from initlab_shared.errors import Invalid


def parse(text: str, path: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, path)
    except SyntaxError as error:
        where = f"{path}, line {error.lineno}" if error.lineno else path
        line = f", in {error.text.strip()[:200]!r}" if error.text else ""
        raise Invalid(f"{where}: {type(error).__name__}: {error.msg}{line}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Invalid(f"{path} cannot be read as Python: {error}.") from None


def first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (inner for node in nodes for inner in ast.walk(node))


def without_main_block(module: ast.Module) -> list[ast.stmt]:
    """The statements that an import runs."""
    return [
        statement
        for statement in module.body
        if not isinstance(statement, ast.If)
        or statement.orelse
        or ast.unparse(statement.test) != "__name__ == '__main__'"
    ]


def needed_by(module: ast.Module, functions: Collection[str]) -> list[ast.stmt]:
    """The statements that an import runs, less the definitions that these functions never use."""
    statements = without_main_block(module)
    unused: dict[str, list[ast.stmt]] = defaultdict(list)
    for statement in statements:
        unused[_only_defines(statement)].append(statement)
    pending = [each for name in ("", *functions) for each in unused.pop(name, [])]
    for statement in pending:
        for node in ast.walk(statement):
            if _is_lookup(node):
                return statements
            if isinstance(node, ast.Name):
                pending += unused.pop(node.id, [])
    return sorted(pending, key=lambda statement: (statement.lineno, statement.col_offset))


def _is_lookup(node: ast.AST) -> bool:
    """Whether it lets code reach a definition without spelling out its name."""
    match node:
        case ast.Name("globals" | "locals" | "vars" | "eval" | "exec"):
            return True
        case ast.Attribute(ast.Name("sys"), "modules") | ast.Attribute(attr="__globals__"):
            return True
    return False


def _only_defines(statement: ast.stmt) -> str:
    """The name that a statement defines, or "" if it may have any other effect."""
    match statement:
        case ast.FunctionDef(name, decorator_list=decorators) if all(
            ast.unparse(each).startswith("torch.") for each in decorators
        ):
            return name
        case ast.ClassDef(name, [base], [], decorator_list=[]) if ast.unparse(base).endswith(
            "nn.Module"
        ):
            return name
        case ast.Assign([ast.Name(name)], ast.Constant()) if not name.startswith("__"):
            return name
    return ""


def imports(statements: Iterable[ast.stmt], package: list[str]) -> Iterator[tuple[bool, list[str]]]:
    """Each module that these statements may import: whether relatively, and its dotted name."""
    for node in walk(statements):
        match node:
            case ast.Import(aliases):
                yield from ((False, alias.name.split(".")) for alias in aliases)
            case ast.ImportFrom(module, aliases, level) if level <= len(package) + 1:
                base = package[: len(package) + 1 - level] if level else []
                parent = base + (module.split(".") if module else [])
                yield from ((level > 0, [*parent, alias.name]) for alias in aliases)
