"""The current binary stores what each release stored for the same job."""

import pytest

from .cases import REPRODUCIBLE_CASES
from .comparison import assert_states_match
from .fixtures import get_fixture_path


@pytest.mark.parametrize("case_name", REPRODUCIBLE_CASES)
def test_job_stores_same_keys_and_values_as_release(workspace, release, case_name):
    REPRODUCIBLE_CASES[case_name](workspace)

    assert_states_match(get_fixture_path(release, case_name), workspace.capture_state())
