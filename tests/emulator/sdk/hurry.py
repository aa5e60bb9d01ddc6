"""The SDKs wait up to half a minute between looks at a status. A test need not."""

import time


def up():
    sleep, now, skipped = time.sleep, time.time, [0]

    def skip(seconds):
        skipped[0] += seconds * (seconds >= 1)
        sleep(min(seconds, 0.05))

    time.sleep, time.time = skip, lambda: now() + skipped[0]
