import pytest
from hypothesis import HealthCheck, settings

from tests import captures

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = ["tests.models", "tests.lab.plugin"]


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """No test touches the user's runs, cache, phones or cloud account."""
    root = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("POCKETBENCH_HOME", str(root / "home"))
    monkeypatch.setenv("POCKETBENCH_CACHE", str(root / "cache"))
    monkeypatch.setenv("POCKETBENCH_EXPORT_JOBS", "1")  # The other tests have the other cores.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("POCKETBENCH_DB", "ANDROID_SERIAL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def shared_data():
    if not captures.FOLDER.is_dir():
        pytest.skip(f"the real captures are not at {captures.FOLDER}; set POCKETBENCH_TEST_DATA")
    return captures.FOLDER
