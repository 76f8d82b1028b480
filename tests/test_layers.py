"""Imports run one way, as docs/architecture.md says."""

import ast
from pathlib import Path

import mlp_research

ROOT = Path(mlp_research.__file__).parent
ORDER = [
    "errors", "identity", "builtin", "study", "data", "analysis", "networks", "models", "protocol",
    "store", "reporting", "domains", "estimators", "predicting", "plan", "provenance", "terminal",
    "runner", "reproduction", "api", "cli",
]  # fmt: skip


def imports():
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [a.name for a in node.names]
                )
                for name in names:
                    yield path.relative_to(ROOT).parts[0].removesuffix(".py"), name.split(".")


def test_no_package_imports_a_later_one():
    for owner, name in imports():
        if owner in ORDER and name[0] == "mlp_research" and len(name) > 1:
            assert ORDER.index(name[1]) <= ORDER.index(owner), (owner, name)


def test_only_networks_imports_keras():
    assert {owner for owner, name in imports() if name[0] in {"keras", "tensorflow", "jax"}} == {
        "networks"
    }


def test_the_core_names_no_domain():
    named = {
        name[2]
        for owner, name in imports()
        if owner not in {"domains", "__init__"} and name[1:2] == ["domains"] and name[2:]
    }
    assert named == {"base"}
