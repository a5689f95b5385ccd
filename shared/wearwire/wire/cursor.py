"""Variable-length integers, and a reader that never runs past the end of a message."""

from wearwire.wire.errors import BadFrame


def varint(value: int) -> bytes:
    """Seven bits a byte, lowest first; a set top bit says that more follow."""
    if value <= 0x7F:
        return value.to_bytes()
    spelled = bytearray()
    while value > 0x7F:
        spelled.append(value & 0x7F | 0x80)
        value >>= 7
    spelled.append(value)
    return bytes(spelled)


class Cursor:
    """A position in bytes that a peer sent."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data = data
        self.at = at

    @property
    def left(self) -> int:
        return len(self.data) - self.at

    def take(self, count: int) -> bytes:
        if count > self.left:
            raise BadFrame("the message is cut short")
        self.at += count
        return self.data[self.at - count : self.at]

    def varint(self) -> int:
        """At most nine bytes, so the value fits a signed 64-bit integer."""
        value = 0
        for length, byte in enumerate(self.data[self.at : self.at + 9]):
            value |= (byte & 0x7F) << 7 * length
            if byte < 0x80:
                self.at += length + 1
                return value
        raise BadFrame("a number is cut short or longer than 63 bits")
