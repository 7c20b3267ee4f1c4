import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_every_benchmark_can_be_imported():
    pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    names = sorted(path.stem for path in BENCHMARKS.glob("*.py"))
    code = f"import timing, {', '.join(names)}"  # `timing` puts the tests' helpers on the path
    done = subprocess.run([sys.executable, "-c", code], cwd=BENCHMARKS, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
