"""Users' files as typed tables.

>>> table = open_table("breast-cancer")
>>> table.rows, table.schema.positive
(569, 'malignant')
"""

from wearwire.tables.frames import to_frame
from wearwire.tables.opening import open_table
from wearwire.tables.options import DataOptions
from wearwire.tables.table import Table
from wearwire.tables.writer import write_table

__all__ = ["DataOptions", "Table", "open_table", "to_frame", "write_table"]
