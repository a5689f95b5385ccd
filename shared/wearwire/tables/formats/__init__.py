"""A reader for each file format. `FORMATS` in `opening.py` lists them."""
