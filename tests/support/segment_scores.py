"""MS-TCN's scores, written plainly from the paper with sets of frames, to check ours against."""

from functools import cache
from itertools import groupby


def events(labels, background=None):
    """Each run's label and frames. An unknown label is None."""
    runs = groupby(enumerate(labels), key=lambda pair: pair[1])
    found = [(label, {frame for frame, _ in run}) for label, run in runs]
    return [(label, frames) for label, frames in found if label not in (None, background)]


def f1_at(overlap, recordings):
    """For pairs of true and predicted events."""
    hits = false_alarms = misses = 0
    for truth, predicted in recordings:
        taken = set()
        for label, frames in predicted:
            fits = [len(frames & own) / len(frames | own) * (its == label) for its, own in truth]
            best = max(fits, default=0)
            if best >= overlap and fits.index(best) not in taken:
                taken.add(fits.index(best))
            else:
                false_alarms += 1
        hits, misses = hits + len(taken), misses + len(truth) - len(taken)
    if not hits:
        return 0
    precision, recall = hits / (hits + false_alarms), hits / (hits + misses)
    return 2 * precision * recall / (precision + recall)


def edit(truth, predicted):
    @cache
    def distance(i, j):
        if not i or not j:
            return i + j
        differ = truth[i - 1][0] != predicted[j - 1][0]
        return min(distance(i - 1, j) + 1, distance(i, j - 1) + 1, distance(i - 1, j - 1) + differ)

    return 1 - distance(len(truth), len(predicted)) / max(len(truth), len(predicted), 1)
