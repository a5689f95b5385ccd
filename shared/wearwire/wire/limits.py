"""The most that a peer can make another hold. docs/deployment.md states each one."""

MAX_FRAME_BYTES = 4 << 20
MAX_UNPACKED_BYTES = 16 << 20
MAX_ROWS = 65_536
MAX_COLUMNS = 4_096
MAX_JSON_DEPTH = 8
MAX_NAME_BYTES = 200
MAX_SCHEMAS_PER_DAY = 4_096
MAX_CLASSES = 100
