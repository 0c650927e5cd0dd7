"""Check the rules of style that ruff has no rule for. With no arguments, it checks all but the tests.

One statement does one thing, and every public class and function has a docstring.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("mrigui", "packaging", "benchmarks", "docs")


def faults_in(source: str) -> Iterator[tuple[int, str]]:
    """Each fault in a module's source, with its line."""
    module = ast.parse(source)
    for node in module.body:
        is_public = isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_")
        if is_public and isinstance(node, ast.ClassDef | ast.FunctionDef) and not ast.get_docstring(node):
            yield node.lineno, f"{node.name} needs a docstring that says what it is"
    conditions = {id(part) for node in ast.walk(module) for part in _plain_conditions(node)}
    for part in ast.walk(module):
        if isinstance(part, ast.Assign) and _binds_several(part):
            yield part.lineno, "several assignments share one statement"
        elif isinstance(part, ast.NamedExpr) and id(part) not in conditions:
            yield part.lineno, "an assignment is hidden inside an expression"
        elif isinstance(part, ast.Expr) and isinstance(part.value, ast.IfExp | ast.BoolOp | ast.Tuple):
            yield part.lineno, "an expression stands in for an if statement, or for several statements"


def _binds_several(node: ast.Assign) -> bool:
    """Whether it is of the form `a, b = x, y`, other than a swap."""
    target = node.targets[0]
    if not (isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple)):
        return False
    return sorted(map(ast.unparse, target.elts)) != sorted(map(ast.unparse, node.value.elts))


def _plain_conditions(node: ast.AST) -> Iterator[ast.expr]:
    """Where `:=` reads well: as the whole condition of an `if` or a `while`."""
    if isinstance(node, ast.If | ast.While):
        yield node.test


def main(arguments: list[str]) -> int:
    """Print the faults in these files and folders, and return the exit status."""
    count = 0
    for place in [Path(word) for word in arguments] or [ROOT / name for name in FOLDERS]:
        for path in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
            for line, fault in sorted(faults_in(path.read_text("utf-8"))):
                print(f"{path}:{line}: {fault}")
                count += 1
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
