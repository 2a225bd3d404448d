"""Stands before Mooncake's own package, and replaces only its module `engine`."""

import pkgutil

__path__ = pkgutil.extend_path(__path__, __name__)
