"""Recordings, read in the formats that they were published in.

A format's module describes each `Record` from its header: the signals, their clocks, and how to
fetch a range of samples. `RecordingTable` makes rows of them, a span of time at once.
"""
