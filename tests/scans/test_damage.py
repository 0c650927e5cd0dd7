import pytest

from tests.damage import WRITERS, check_format, opened_or_refused


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_off_or_altered_copy_is_refused_by_name_or_reads_and_takes_little_memory(tmp_path, name):
    assert check_format(name, tmp_path, 12) > 0


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("five.mat", lambda content: content[:176] + b"\xa1" + content[177:]),  # the samples' type
        ("five.mat", lambda content: content[:183] + b"\x7b" + content[184:]),  # their size
        ("array.npy", lambda content: content[:6] + b"\x17" + content[7:]),  # the version, and so the header's length
        ("array.npy", lambda content: content.replace(b" 'shape'", b"b'shape'")),
        ("slice.dcm", lambda content: content[:172]),  # before it says that it is an image
        ("bart.hdr", lambda content: content[:17]),  # in its sizes
    ],
)
def test_damage_that_the_libraries_crash_on_or_pass(tmp_path, name, damage):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(damage(path.read_bytes()))
    assert opened_or_refused(path) is None
