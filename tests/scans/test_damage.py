import pytest

from tests.damage import WRITERS, check_format


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_off_or_altered_copy_is_refused_by_name_or_reads_and_takes_little_memory(tmp_path, name):
    assert check_format(name, tmp_path, 12) > 0
