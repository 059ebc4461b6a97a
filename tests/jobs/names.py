"""Leaks in a function whose name is the first argument, in a file whose name is the second."""

import sys
import time

SOURCE = "def keep(kept):\n    kept.append(bytearray(b'x') * (1 << 20))\n"

scope = {}
exec(compile(SOURCE, sys.argv[2], "exec"), scope)
keep = scope["keep"]
keep.__code__ = keep.__code__.replace(co_name=sys.argv[1])
if hasattr(keep.__code__, "co_qualname"):
    keep.__code__ = keep.__code__.replace(co_qualname=sys.argv[1])

kept = []
print("ready", flush=True)
for _ in sys.stdin:
    keep(kept)
    time.sleep(0.3)
    print("done", flush=True)
