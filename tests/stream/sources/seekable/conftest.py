import pytest

from pipemode.storage.reader import ObjectReader


@pytest.fixture
def reads(monkeypatch):
    """The name and size of everything that is fetched, but for manifests."""
    seen, read = [], ObjectReader.read

    def noting(self, file, *arguments):
        content = read(self, file, *arguments)
        if not file.text.endswith(".manifest"):
            seen.append((file.text.rpartition("/frames/")[2], len(content.data)))
        return content

    monkeypatch.setattr(ObjectReader, "read", noting)
    return seen
