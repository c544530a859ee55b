import subprocess
import sys
import zipfile

from tests.helpers import ROOT, assert_refused, dqwatch


def test_the_wheel_holds_all_the_source_under_dqwatch(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    source = (path for folder in ("models", "monitor") for path in (ROOT / folder).rglob("*"))
    expected = {str(path.relative_to(ROOT)) for path in source if path.suffix in (".py", ".json", ".html")}
    assert packed == {f"dqwatch/{name}" for name in (*expected, "__init__.py", "py.typed")}


def test_the_sample_settings_are_understood():
    assert_refused(dqwatch("run", "--config", ROOT / "deploy/dqwatch.toml"), "/var/lib/dqwatch/orders.dqw")
