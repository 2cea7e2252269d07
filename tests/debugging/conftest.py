import pytest

pytest.register_assert_rewrite("debug_kit", "editor")
