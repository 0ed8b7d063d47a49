"""Makes pytest show the operands of a failed assertion in the harness, as it does for one in a test."""

import pytest

pytest.register_assert_rewrite("harness")
