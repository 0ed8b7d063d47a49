import pytest

from .fixtures import get_fixture_path, list_releases
from .workspace import open_workspace


@pytest.fixture(params=list_releases())
def release(request):
    return request.param


@pytest.fixture
def case_name():
    """The default case name. Tests of a case override this fixture by parametrization."""
    return ""


@pytest.fixture
def warehouse():
    """No warehouse by default. Tests that require the cluster override this fixture."""
    return None


@pytest.fixture
def workspace(tmp_path, case_name, warehouse):
    with open_workspace(tmp_path, case_name, warehouse) as opened:
        yield opened


@pytest.fixture
def restored(workspace, release, case_name):
    """Restores the state in which `release` left the case, and returns that state."""
    return workspace.restore_state(get_fixture_path(release, case_name))


def pytest_collection_modifyitems(config, items):
    """Deselects the cases that are newer than a release, and so have no fixture of it."""
    deselected = []
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "release" not in parameters or "case_name" not in parameters:
            continue

        # Every case must have a fixture of the latest release.
        is_older = parameters["release"] != list_releases()[-1]
        if is_older and not get_fixture_path(parameters["release"], parameters["case_name"]).exists():
            deselected.append(item)

    if deselected:
        config.hook.pytest_deselected(items=deselected)
        items[:] = [item for item in items if item not in deselected]
