import pytest

import mrigui
from mrigui.scans.formats.raw import isolation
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


def test_a_reader_that_hangs_is_given_up_on_and_the_next_file_reads(tmp_path, monkeypatch):
    WRITERS["fastmri.h5"](path := tmp_path / "raw.h5")
    content = path.read_bytes()
    # HDF5 walks the heap that holds the XML header by its objects' sizes, and so stays on one of no size for ever.
    first = content.index(b"GCOL") + 16
    path.write_bytes(content[:first] + bytes(16) + content[first + 16 :])
    isolation.helper.stop()
    with monkeypatch.context() as patch:
        patch.setattr(isolation, "LEAST_SECONDS", 0.5)
        with pytest.raises(mrigui.UserError, match=r"raw\.h5 is damaged: .* did not finish"):
            mrigui.open_case(path)
    path.write_bytes(content)
    monkeypatch.chdir(tmp_path)
    assert mrigui.open_case("raw.h5").volumes[0].raw.acceleration == 1
