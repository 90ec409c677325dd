"""A multipart form of small files."""

import secrets

_SMALL_FILE_BYTES = 256 * 1024
_FULL_BYTES = 4 * 1024 * 1024
# The bridge reads these in a part's name as syntax.
_SPECIAL = frozenset('"\\%\r\n\0')


class Form:
    def __init__(self) -> None:
        boundary = secrets.token_hex(16)
        self.content_type = f"multipart/form-data; boundary={boundary}"
        self._delimiter = f"--{boundary}".encode()
        self._parts = bytearray()

    @property
    def is_empty(self) -> bool:
        return not self._parts

    @property
    def is_full(self) -> bool:
        return len(self._parts) >= _FULL_BYTES

    def add(self, path: object, content: object) -> bool:
        """False for a file that must travel alone."""
        name = str(path)
        if not isinstance(content, str | bytes) or len(content) > _SMALL_FILE_BYTES:
            return False
        if not _SPECIAL.isdisjoint(name):
            return False
        heading = f'Content-Disposition: form-data; name="file"; filename="{name}"'
        self._parts += b"%b\r\n%b\r\n\r\n%b\r\n" % (
            self._delimiter,
            heading.encode(errors="surrogateescape"),
            content.encode() if isinstance(content, str) else content,
        )
        return True

    def body(self) -> bytes:
        return b"".join([self._parts, self._delimiter, b"--\r\n"])
