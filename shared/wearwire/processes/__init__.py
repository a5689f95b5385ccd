"""wearwire's processes: children that never outlive their parent, and garbage collection."""
