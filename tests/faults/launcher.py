"""usage: python -m tests.faults.launcher SIGNAL MODULE:CLASS.METHOD N WORD...

Runs ``cadsearch WORD...``, and signals itself as the Nth call of the method returns.
"""

import os
import signal
import sys
from itertools import count
from pkgutil import resolve_name

from cadsearch.cli.main import main


def signal_after(number, path, nth):
    owner_path, _, name = path.rpartition(".")
    owner, calls = resolve_name(owner_path), count(1)
    method = getattr(owner, name)

    def watched(*args, **kwargs):
        result = method(*args, **kwargs)
        if next(calls) == nth:
            os.kill(os.getpid(), number)
        return result

    setattr(owner, name, watched)


if __name__ == "__main__":
    name, path, nth, *sys.argv[1:] = sys.argv[1:]
    signal_after(signal.Signals[name], path, int(nth))
    main()
