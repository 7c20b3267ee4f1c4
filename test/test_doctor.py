import pytest

from pidnet_ros.cli import checkup


def test_reports_on_every_subject(pidnet):
    subjects = {line.split()[1] for line in pidnet("doctor").splitlines() if line[0] != " "}
    assert subjects == {"ROS:", "DDS:", "cv_bridge:", "GPU:", "TensorRT:", "CPU:", "model:"}


@pytest.mark.parametrize("subject", ["cv_bridge", "DDS", "model"])
def test_each_fault_comes_with_its_fix(subject, tmp_path, monkeypatch):
    (tmp_path / "cv_bridge.py").write_text("import os; os._exit(139)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(tmp_path / "absent.xml"))
    monkeypatch.setattr(checkup, "cv_bridge_problem", checkup.cv_bridge_problem.__wrapped__)
    finding = next(f for s, f in checkup.check_up(tmp_path / "cv_bridge.py") if s == subject)
    assert finding.level == "ERROR"
    assert finding.fix
