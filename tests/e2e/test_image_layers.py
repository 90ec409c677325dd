"""The program that applies one layer of an image, which may be hostile, to a folder."""

import gzip
import os
import stat
import tarfile

import pytest

import harness
from images import digest, entry, layer, link

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


def unpack(root, content, diff_id="-", *limits, check=True):
    program = harness.RUNTIME / "image/supply"
    done = harness.run(
        program, "unpack", root, diff_id, *limits, input=content, text=False, check=check
    )
    return done.stderr.decode() if done.returncode else None


def listing(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def test_whiteouts_hide_what_lies_below_and_nothing_of_their_own_layer(root):
    unpack(root, layer(*map(entry, ["a/old", "a/sub/old", "b/gone", "b/kept", "c/file", "é"])))
    upper = ["a/-early", "a/sub/new", "a/.wh..wh..opq", "a/late", "b/.wh.gone", "c", ".wh.c"]
    unpack(root, layer(*map(entry, upper)))
    assert listing(root) == [
        "a",
        "a/-early",
        "a/late",
        "a/sub",
        "a/sub/new",
        "b",
        "b/kept",
        "c",
        "é",
    ]


def test_the_layer_below_is_never_written_to(root, tmp_path):
    unpack(root, layer(entry("file", "old"), entry("other", "same")))
    os.link(root / "file", tmp_path / "below")
    unpack(root, layer(entry("file", "new", mode=0o600), link("twin", "other", tarfile.LNKTYPE)))
    assert (tmp_path / "below").read_text() == "old"
    assert (root / "file").read_text() == "new"
    assert (root / "twin").samefile(root / "other")


def test_no_link_leads_out(root, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("secret")
    unpack(root, layer(entry(f"{outside}/"), link("absolute", str(outside)), link("up", "../..")))
    unpack(root, layer(*map(entry, ["absolute/new", "absolute/.wh.secret", "up/top"])))
    assert (root / outside.relative_to("/") / "new").exists() and (root / "top").exists()
    for hostile, cause in [
        (entry("../outside/new"), "'..'"),
        (entry("up/.wh..."), "names no file"),
        (link("copy", "absolute/secret", tarfile.LNKTYPE), "No such file"),
        (entry("deep/" * 300), "over 256 parts"),
    ]:
        assert cause in unpack(root, layer(hostile), check=False)
    assert listing(outside) == ["secret"] and (outside / "secret").stat().st_nlink == 1


def test_devices_and_set_id_bits_are_left_out(root):
    unpack(root, layer(entry("su", mode=0o6751), entry("disk", type=tarfile.BLKTYPE, devmajor=8)))
    assert listing(root) == ["su"]
    assert stat.S_IMODE((root / "su").stat().st_mode) == 0o751


def test_a_layer_must_be_whole_and_the_one_that_the_image_names(root):
    content = layer(entry("file", os.urandom(100_000)))
    zstd = harness.run("zstd", input=content, text=False).stdout
    for form in (content, gzip.compress(content), zstd):
        unpack(root, form, digest(content))
        assert "the image says" in unpack(root, form, digest(b"another"), check=False)
        assert "cannot be read" in unpack(root, form[:50_000], check=False)
    unpack(root, gzip.compress(layer()))


def test_limits_count_what_a_layer_grows_into(root, tmp_path):
    with open(tmp_path / "holes", "wb") as holes:
        holes.truncate(2**30)
    sparse = harness.run("tar", "-cS", "-C", tmp_path, "holes", text=False).stdout
    for bomb in [
        gzip.compress(layer(entry("zeros", bytes(2**21)))),
        gzip.compress(layer() + bytes(2**21)),
        sparse,
        layer(*(entry(str(number)) for number in range(11))),
        layer(entry("folder/" * 11)),
    ]:
        assert "than the limit" in unpack(root, bomb, "-", 2**20, 10, check=False)
