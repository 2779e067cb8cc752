"""Checks the Python files by their imports, those inside functions included."""

import ast
from pathlib import Path
from typing import Iterator, Optional

from .circles import circles


def faults(files: list[Path]) -> Iterator[str]:
    return circles({file: dict(_imports(file)) for file in files})


def _imports(file: Path) -> Iterator[tuple[Path, str]]:
    """The project's files that this one imports, each with the name imported."""
    for node in ast.walk(ast.parse(file.read_bytes(), str(file))):
        for used, name in _resolve(file, node):
            if used is not None and used != file:
                yield used, name


def _resolve(file: Path, node: ast.AST) -> Iterator[tuple[Optional[Path], str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            module = _search_path(file).joinpath(*alias.name.split("."))
            yield _file_of(module), alias.name
    elif isinstance(node, ast.ImportFrom):
        base = file.parents[node.level - 1] if node.level else _search_path(file)
        module = base.joinpath(*(node.module or "").split("."))
        for alias in node.names:
            yield _file_of(module / alias.name) or _file_of(module), alias.name


def _search_path(file: Path) -> Path:
    """Where its absolute imports are found: the nearest folder that is no package."""
    return next(path for path in file.parents if not (path / "__init__.py").exists())


def _file_of(module: Path) -> Optional[Path]:
    candidates = module / "__init__.py", module.parent / f"{module.name}.py"
    return next((file for file in candidates if file.exists()), None)
