"""The cache of compiled programs saves time, and nothing that happens to it stops training."""

import os
import subprocess
import sys

from mlp_research.networks.compile_cache import VARIABLE, trim

# Fills the cache or, given what it filled, meets it in one state after another.
SCRIPT = f"""
import os, shutil, sys
from pathlib import Path
from mlp_research.networks.backend import jit, ops

cache = Path(os.environ["{VARIABLE}"])

factors = iter(range(2, 99))

def multiply():
    factor = next(factors)
    assert float(jit(lambda x: factor * x, "product")(ops.convert_to_tensor(1.0))) == factor

multiply()
[entry] = cache.iterdir()
whole = entry.read_bytes()
if len(sys.argv) == 1:
    sys.exit()
assert entry.stat().st_ino == int(sys.argv[1]), "It was compiled again."
for damaged in [whole[: len(whole) // 2], whole[:300] + bytes(100) + whole[400:], b""]:
    entry.write_bytes(damaged)
    multiply()
    assert entry.stat().st_size > len(whole) / 2 and entry.read_bytes() != damaged
shutil.rmtree(cache)
cache.write_text("Nothing can be written under this.")
multiply()
"""


def test_a_damaged_or_unwritable_cache_is_passed_over(tmp_path):
    (tmp_path / "cache").mkdir()
    environment = os.environ | {VARIABLE: str(tmp_path / "cache"), "KERAS_BACKEND": "tensorflow"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
    [entry] = (tmp_path / "cache").iterdir()
    command = [sys.executable, "-c", SCRIPT, str(entry.stat().st_ino)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_entries_used_longest_ago_go_first(tmp_path):
    (tmp_path / "machine").mkdir()
    for age, name in enumerate("abcd"):
        (tmp_path / "machine" / name).write_bytes(bytes(100))
        os.utime(tmp_path / "machine" / name, (1e9 - age,) * 2)
    trim(tmp_path, 250)
    assert sorted(path.name for path in (tmp_path / "machine").iterdir()) == ["a", "b"]
