"""Makes exports by hand, as docs/internals/formats.md describes them."""

import io
import json
import struct
import subprocess
import tarfile
import zlib


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def skippable(magic, payload):
    return struct.pack("<II", magic, len(payload)) + payload


def piece(name, data=b""):
    return skippable(0x184D2A5B, zstd(name.encode() + b"\0" + data))


def split(archive):
    """The manifest, and all that follows it."""
    end = 8 + struct.unpack_from("<I", archive, 4)[0]
    return json.loads(archive[8 : end - 4]), archive[end:]


def join(manifest, rest):
    text = json.dumps(manifest).encode()
    return skippable(0x184D2A5C, text + struct.pack("<I", zlib.crc32(text))) + rest


def tar(*entries):
    """Each entry is a name and bytes for a file, text for a link, or None for a folder."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            info.mode = 0o755
            if content is None:
                info.type = tarfile.DIRTYPE
            elif isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
            else:
                info.size = len(content)
            archive.addfile(info, io.BytesIO(content) if info.size else None)
    return out.getvalue()


def files(*entries):
    return zstd(tar(("./", None), *entries))
