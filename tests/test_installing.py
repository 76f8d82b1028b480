"""Installed outside the checkout, the package carries its built-in studies and runs them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.slow
def test_an_installed_copy_runs_house_prices(origin, tmp_path, runs):
    uv, site = [sys.executable, "-m", "uv"], tmp_path / "site"
    if origin == "wheel":
        succeed(*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs git and a git checkout")
    succeed(
        *uv,
        "pip",
        "install",
        "--python",
        sys.executable,
        "--no-deps",
        "--target",
        site,
        requirement,
    )
    assert {path.name for path in site.iterdir() if "." not in path.name} <= {
        "bin",
        "Scripts",
        "mlp_research",
    }

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = succeed(sys.executable, "-c", "import mlp_research as m; print(m.__file__)", **options)
    assert where.startswith(str(site))
    arguments = ["run", "house-prices", "--quick", "--set", "models={linear={}}", "--workers", "1"]
    out = succeed(
        sys.executable, "-m", "mlp_research", *arguments, "--out", runs / origin, **options
    )
    assert "linear scores 0.1" in out
