import pytest

from wearwire.tables import DataOptions, open_table


@pytest.fixture
def table(tmp_path):
    """Save text or bytes as a file, and open it with the given options."""

    def opened(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, DataOptions(**options))

    return opened
