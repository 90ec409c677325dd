"""Runs in a kernel: all that an import could have changed, in a form that can be compared."""

import atexit
import contextlib
import copyreg
import gc
import logging
import os
import re
import signal
import stat
import sys
import threading
import warnings


def _plain(value):
    return re.sub(r"0x[0-9a-f]+", "0x", repr(value))


def _module_variables():
    """Every number and text that an installed module holds, and the size of each registry."""
    found = {}
    for name, module in list(sys.modules.items()):
        scope = getattr(module, "__dict__", {})
        if "site-packages" not in str(scope.get("__file__")):
            continue
        for key, value in list(scope.items()):
            if type(value) in (bool, int, float, str, type(None)) and not key.startswith("__"):
                found[f"{name}.{key}"] = _plain(value)[:100]
            elif type(value) in (dict, list, set) and not key.startswith("__"):
                found[f"{name}.{key}"] = len(value)
    return found


def _open_files():
    """Not sockets or folders, which a checkpoint in the background opens for a while."""
    kinds = []
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            kinds.append(stat.S_IFMT(os.fstat(int(fd)).st_mode))
    return sorted(kind for kind in kinds if kind not in (stat.S_IFSOCK, stat.S_IFDIR))


def collect():
    import matplotlib
    import numpy
    import pandas
    import threadpoolctl

    gc.collect()
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    bases = (object, Exception, Warning, dict, numpy.ndarray, pandas.DataFrame)
    facts = {
        "modules": list(sys.modules),
        "finders": _plain(sys.meta_path),
        "path": sys.path,
        "filters": _plain(warnings.filters),
        "rcParams": _plain(dict(dict.items(matplotlib.rcParams))),
        "colormaps": list(matplotlib.colormaps),
        "options": pandas.describe_option(_print_desc=False),
        "accessors": [dir(pandas.DataFrame), dir(pandas.Series)],
        "numpy": _plain([numpy.get_printoptions(), numpy.geterr()]),
        "reducers": sorted(map(_plain, copyreg.dispatch_table)),
        "loggers": [_plain([each, each.handlers]) for each in loggers if hasattr(each, "handlers")],
        "environment": {k: v for k, v in os.environ.items() if "SANDBOX" not in k},
        "threads": threading.active_count(),
        "pools": sorted((p["filepath"], p["num_threads"]) for p in threadpoolctl.threadpool_info()),
        "processors": [os.cpu_count(), len(os.sched_getaffinity(0)), _plain(os.cpu_count)],
        "descriptors": _open_files(),
        "signals": [_plain(signal.getsignal(number)) for number in range(1, 32)],
        "alarm": signal.getitimer(signal.ITIMER_REAL),
        "exit handlers": atexit._ncallbacks(),
        "collector": gc.isenabled(),
        "subclasses": [sorted(map(_plain, type.__subclasses__(base))) for base in bases],
    }
    return facts | _module_variables()
