"""A reader for each file format. Each gives a `Part`: named columns of cells, as text."""
