"""Takes a core for a random time, rests for another, and so on until it is stopped."""

import random
import time

while True:
    until = time.monotonic() + random.uniform(0.1, 3)
    while time.monotonic() < until:
        pass
    time.sleep(random.uniform(0.1, 3))
