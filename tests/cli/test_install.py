import os
import sys
import zipfile

from project import ROOT, run


def test_a_wheel_builds_the_demo_outside_the_checkout(tmp_path):
    run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], tmp_path
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    installed = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    shardmill = [sys.executable, "-m", "shardmill"]

    run([*shardmill, "init", "demo"], tmp_path, **installed)
    output = run([*shardmill, "run", "--cores", "2"], tmp_path / "demo", **installed)
    assert str(tmp_path / "site/shardmill/bundle/Snakefile") in output
    assert (tmp_path / "demo/results/tokens/val/mills/water.idx").exists()
    assert "exists" in run([*shardmill, "init", "demo"], tmp_path, fails=True, **installed)
