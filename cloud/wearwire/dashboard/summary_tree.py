"""Summaries of a subject's history, so that a view of a day costs what a view of seconds does.

A leaf summarises some frames in bins of about 32 readings. Eight neighbours of one level get a
parent, whose bins are at least twice as wide. A view descends from the roots until the bins are
narrow enough, and decodes frames only where even a leaf's are too wide, or no leaf exists yet.
"""

from collections.abc import Sequence
from itertools import groupby

from wearwire.dashboard.history import History
from wearwire.dashboard.tracks import Tracks, bin_width
from wearwire.store import summaries
from wearwire.store.summaries import Outline, Summary

FAN_OUT = 8
BIN_READINGS = 32
MOST_BINS = 256
# A leaf is full at this many frames or readings; a fast signal's holds at least these seconds.
LEAF_FRAMES, LEAF_READINGS, LEAF_SECONDS = 64, 1024, 12
# A prediction may be added to a frame when the next ones complete its window.
_UNSETTLED_FRAMES = 2
_FRAMES_AT_ONCE = 512
_LEAVES_AT_ONCE = 16


def cover(history: History) -> tuple[list[Summary], bool]:
    """The roots and the leaves yet to be stored, and whether they cover the whole history.

    If too much has no summary yet, they cover only the latest frames.
    """
    roots = summaries.roots(history.db, history.subject_id)
    leaves, more = _next_leaves(history, roots)
    if not more:
        return roots + leaves, True
    newest = summaries.newest_outline(history.db, history.subject_id, LEAF_FRAMES)
    return _leaves(history, newest, None, None)[-2:], False


def read(
    history: History, nodes: Sequence[Summary], start: float, end: float, width: float
) -> Tracks:
    """What these nodes hold from `start` to `end`, in bins of about this width or narrower."""
    narrow: list[Summary] = []
    exact: list[Summary] = []
    while nodes := [node for node in nodes if node.end >= start and node.start <= end]:
        parents: list[Summary] = []
        for node in nodes:
            if node.width is not None and node.width <= width * (1 if node.level else 2):
                narrow.append(node)
            else:
                (parents if node.level else exact).append(node)
        nodes = summaries.children(history.db, parents) if parents else []
    parts = [Tracks.loads(body) for body in summaries.bodies(history.db, narrow)]
    ordered = sorted([*narrow, *exact], key=lambda node: node.first_frame)
    for decoded, neighbours in groupby(ordered, set(exact).__contains__):
        if decoded:
            own = list(neighbours)
            parts.append(history.read(own[0].first_frame, own[-1].last_frame, start, end))
    return Tracks.joined(parts)


def new_leaves(history: History) -> tuple[list[tuple[Summary, bytes]], bool]:
    """The next few leaves that are full, with their bodies, and whether more are waiting."""
    leaves, more = _next_leaves(history, summaries.roots(history.db, history.subject_id))
    newest = summaries.newest_outline(history.db, history.subject_id, _UNSETTLED_FRAMES)
    found = []
    for leaf in leaves[:-1]:
        if leaf.last_frame < newest[0].id:
            tracks, length = history.read(leaf.first_frame, leaf.last_frame), leaf.end - leaf.start
            width = bin_width(length / min(max(len(tracks.time) / BIN_READINGS, 1), MOST_BINS))
            found.append((leaf._replace(width=width), tracks.binned(width).dumps()))
    return found, more and bool(found)


def attach(history: History, leaves: Sequence[tuple[Summary, bytes]]) -> None:
    """Store new leaves and their parents, unless another dashboard has just done so."""
    db = history.db
    roots = summaries.roots(db, history.subject_id)
    if roots and roots[-1].last_frame >= leaves[0][0].first_frame:
        return
    for leaf, body in leaves:
        roots.append(summaries.add(db, leaf, body))
        while (
            len(last := roots[-FAN_OUT:]) == FAN_OUT and len({(n.level, n.run) for n in last}) == 1
        ):
            start, end = min(node.start for node in last), max(node.end for node in last)
            width = bin_width(max((end - start) / MOST_BINS, 2 * max(n.width or 0 for n in last)))
            parent = last[0]._replace(
                level=last[0].level + 1,
                last_frame=last[-1].last_frame,
                start=start,
                end=end,
                width=width,
            )
            roots[-FAN_OUT:] = [summaries.add(db, parent, _merged(history, last, width), last)]


def body_of(history: History, node: Summary) -> bytes:
    """A stored summary made afresh, as after a change of labels."""
    assert node.width is not None
    if node.level:
        return _merged(history, summaries.children(history.db, [node]), node.width)
    return history.read(node.first_frame, node.last_frame).binned(node.width).dumps()


def _merged(history: History, nodes: Sequence[Summary], width: float) -> bytes:
    parts = [Tracks.loads(body) for body in summaries.bodies(history.db, nodes)]
    return Tracks.joined(parts).binned(width).dumps()


def _next_leaves(history: History, roots: Sequence[Summary]) -> tuple[list[Summary], bool]:
    """The first leaves of the frames that follow the roots, and whether there are more."""
    last, run, previous = roots[-1].last_frame if roots else 0, None, None
    outline = summaries.outline(history.db, history.subject_id, last, _FRAMES_AT_ONCE)
    more = len(outline) == _FRAMES_AT_ONCE
    if roots:
        run = roots[-1].run, min(root.start for root in roots if root.run == roots[-1].run)
        previous = outline.pop(0) if outline and outline[0].id == last else None
    leaves = _leaves(history, outline, run, previous)
    return leaves[:_LEAVES_AT_ONCE], more or len(leaves) > _LEAVES_AT_ONCE


def _leaves(
    history: History,
    frames: Sequence[Outline],
    run: tuple[int, float] | None,
    previous: Outline | None,
) -> list[Summary]:
    """Divide frames into leaves. `run` has the present run's first frame and its start."""
    rate = max((column.rate or 0 for column in history.schema.features), default=0)
    room = max(LEAF_READINGS, LEAF_SECONDS * rate)
    groups: list[tuple[int, list[Outline]]] = []
    readings = room
    for frame in frames:
        if run is None or (previous and _starts_again(history, previous, frame, run[1])):
            run, readings = (frame.id, history.extent(frame)[0]), room
        if readings >= room or len(groups[-1][1]) >= LEAF_FRAMES:
            groups.append((run[0], []))
            readings = 0
        groups[-1][1].append(frame)
        readings, previous = readings + frame.rows, frame
    leaves = []
    for first, own in groups:
        starts, ends = zip(*map(history.extent, own), strict=True)
        frame_ids = own[0].id, own[-1].id
        leaves.append(
            Summary(None, history.subject_id, 0, first, *frame_ids, min(starts), max(ends), None)
        )
    return leaves


def _starts_again(history: History, previous: Outline, frame: Outline, began: float) -> bool:
    """A device's clock has gone back by most of the run, which a late reading's does not."""
    reached = history.extent(previous)[1]
    back = reached - history.extent(frame)[0]
    return frame.device_id == previous.device_id and back > max(1, (reached - began) / 2)
