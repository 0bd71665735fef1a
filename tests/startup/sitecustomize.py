"""Makes full garbage collections rare in every test process: they slow large imports by a third."""

import atexit
import gc

gc.set_threshold(*gc.get_threshold()[:2], 1000)
# conftest.py freezes the imported modules, and DuckDB aborts at exit unless its module is collected.
atexit.register(gc.unfreeze)
