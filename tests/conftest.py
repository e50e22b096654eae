import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's slides and reports, which their licences keep out of this project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the real test data is not in {folder}")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Run the installed command. A traceback, or another exit code than expected, fails the test."""

    def run(*arguments, code=0, **options):
        command = [Path(sys.executable).with_name("slidescribe"), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == code, result.stderr + result.stdout
        return result

    return run
