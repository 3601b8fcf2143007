"""`latentry demo`."""

from latentry.models import Store
from support.commands import latentry


def test_the_demo_calls_every_operation_and_leaves_its_model(tmp_path):
    finished = latentry("demo", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    for operation in ("encode", "cluster", "score", "reconstruct", "denoise", "generate"):
        assert f"POST /{operation}" in finished.stdout
    assert Store(tmp_path / "latentry-store").names() == ["demo-wine"]
