"""Imports run one way, as docs/architecture.md says."""

import ast
import re
from collections import Counter
from pathlib import Path

import mlp_research

ROOT = Path(mlp_research.__file__).parent
ORDER = [
    "wording", "errors", "files", "typed_json", "plugins", "identity", "builtin", "study", "data",
    "analysis", "networks", "models", "protocol", "store", "reporting", "export", "forecasting",
    "domain", "extend", "domains", "estimators", "predicting", "plan", "provenance", "terminal",
    "runner", "reproduction", "folds_file", "api", "cli",
]  # fmt: skip


def imports():
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            # Only a domain imports relatively, within its own folder.
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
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


def test_the_core_imports_no_domain():
    owners = {owner for owner, name in imports() if name[1:2] == ["domains"]}
    assert owners == {"domains", "__init__"}  # The latter offers `spei` and `flows`.


def test_the_core_names_no_domains_files_or_packages():
    words = r"drought|land.use|traffic|submission|\.tif\b|maps/|rasterio|climate.indices"
    for path in ROOT.rglob("*.py"):
        if "domains" not in path.parts and path != ROOT / "__init__.py":
            assert not re.findall(words, path.read_text(encoding="utf-8"), re.IGNORECASE), path


def test_every_domain_has_the_same_shape():
    parts = ["domain.py", "defaults.toml", "spec.py", "reading/loading.py", "problem.py", "report"]
    folders = [path.parent for path in ROOT.glob("domains/*/__init__.py")]
    assert len(folders) >= 4
    assert [f / part for f in folders for part in parts if not (f / part).exists()] == []


def test_one_name_means_one_class():
    sources = (path.read_text(encoding="utf-8") for path in ROOT.rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert [name for name, count in names.items() if count > 1] == []
