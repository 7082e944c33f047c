"""Python runs this as it starts, if `stalls.py` has put it on the path. In a daemon it notes each long stall.

A timer that counts CPU time asks the loop to call back. A stall is the CPU time from one call to the next.
"""

import os
import sys

ROLES = ("schedd", "negotiator", "collector", "dagman", "shadow", "startd", "registrar", "web")
INTERVAL_SECONDS, NOTED_SECONDS = 0.004, 0.03


class Probe:
    def __init__(self, role):
        self.role, self.asked, self.heard_at = role, False, None
        self.places, self.collecting, self.sampled_at = Counter(), 0.0, 0.0
        gc.callbacks.append(self.note_collection)
        signal.signal(signal.SIGPROF, self.ask)
        signal.setitimer(signal.ITIMER_PROF, INTERVAL_SECONDS, INTERVAL_SECONDS)
        atexit.register(signal.setitimer, signal.ITIMER_PROF, 0)

    def ask(self, number, frame):
        codes, now = (one.f_code for one, _ in traceback.walk_stack(frame)), time.thread_time()
        place = tuple(code.co_qualname for code in codes if "/roost/" in code.co_filename)[:7]
        self.places[place] += now - self.sampled_at
        self.sampled_at = now
        if not self.asked and (loop := asyncio._get_running_loop()):
            self.asked = True
            loop.call_soon(self.hear)

    def hear(self):
        now = time.thread_time()
        if self.heard_at and now - self.heard_at > NOTED_SECONDS:
            place = " < ".join(max(self.places, key=self.places.get, default=()))
            with open(os.environ["ROOST_STALLS"], "a") as file:
                print(self.role, now - self.heard_at, self.collecting, place, sep="\t", file=file)
        self.asked, self.heard_at, self.places, self.collecting = False, now, Counter(), 0.0

    def note_collection(self, phase, info):
        self.collecting += time.thread_time() * (1 if phase == "stop" else -1)


for name in ROLES:
    if f"roost.{name}" in sys.orig_argv[:4]:
        # Every other Python process must start as fast as ever.
        import asyncio
        import atexit
        import gc
        import signal
        import time
        import traceback
        from collections import Counter

        Probe(name)
