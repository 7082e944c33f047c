"""Prints, as JSON, what `htcondor2` and `classad2` make of a job log and of `-long` output."""

import json
import sys
from pathlib import Path

import classad2
import htcondor2

if __name__ == "__main__":
    log, listing = sys.argv[1:]
    events = [
        {name: event[name] for name in event if isinstance(event[name], int | float | str)}
        for event in htcondor2.JobEventLog(log).events(0)
    ]
    ads = [json.loads(ad.printJson()) for ad in classad2.parseAds(Path(listing).read_text())]
    print(json.dumps({"reader": htcondor2.__name__, "events": events, "ads": ads}))
