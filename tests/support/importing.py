from functools import partial

import nnspec

# An opaque node would hide a translation that has stopped working.
import_whole = partial(nnspec.from_module, strict=True)
