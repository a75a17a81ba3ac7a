"""A detector that misbehaves when a structure's id asks it to."""

import ctypes
import os
import time
from pathlib import Path

import ooddetect


class Trap(ooddetect.ScalarDetector):
    name = "trap"

    def measure(self, batch):
        for name in batch.ids[batch.ok]:
            if name == "crash":
                ctypes.string_at(0)
            elif name == "hang":
                ctypes.PyDLL(None).sleep(600)
            elif name.startswith("gate:"):
                folder = Path(name.removeprefix("gate:"))
                (folder / f"{os.getpid()}.pid").touch()
                while not (folder / "open").exists():
                    time.sleep(0.01)
        return batch.site_counts.astype(float)


@ooddetect.hookimpl
def ooddetect_detectors():
    return [Trap]
