"""Does this fast sampler draw from the right posterior, and what does it cost if it doesn't?

The names in `__all__`, here and in `pmbayes.games` and `pmbayes.testing`, are the public
interface. Each is imported on first use, so that `import pmbayes` takes no time. This module's
are listed in __init__.pyi.
"""

import lazy_loader

_lazily, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib import metadata

        return metadata.version("pmbayes")
    return _lazily(name)
