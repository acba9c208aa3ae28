import pytest

from mindfile.testing.conformance import BackendConformance


class TestEveryBackend(BackendConformance):
    @pytest.fixture
    def backend(self, open_backend, request):
        # A memory backend cannot be opened twice, so it must be impatient from the start.
        is_impatient = "impatient" in request.fixturenames
        return open_backend(lock_timeout=0.2 if is_impatient else 60)

    @pytest.fixture
    def other(self, backend, open_backend):
        return open_backend()

    @pytest.fixture
    def impatient(self, backend, open_backend):
        return open_backend(lock_timeout=0.2)
