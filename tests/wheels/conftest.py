"""`./dev wheel test` runs these on the wheels that it has put in dist/."""

import pytest
from old_linux import OldLinux


@pytest.fixture(scope="session", params=["3.10", "3.14"])
def python_version(request):
    return request.param


@pytest.fixture(scope="session")
def tuner(tmp_path_factory, python_version):
    machine = OldLinux(tmp_path_factory.mktemp("tuner"), python_version)
    machine.pip_install("autotune-kernels")
    return machine


@pytest.fixture(scope="session")
def server(tmp_path_factory, python_version):
    machine = OldLinux(tmp_path_factory.mktemp("server"), python_version)
    machine.pip_install("autotune-runtime")
    return machine
