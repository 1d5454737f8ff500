"""Run this copy of Shardmill under a Python that does not have it, such as a conda environment's.

PYTHONPATH would also bring along every library that is installed beside it.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "__main__":
    spec = spec_from_file_location("shardmill", Path(__file__).with_name("__init__.py"))
    assert spec and spec.loader
    package = sys.modules["shardmill"] = module_from_spec(spec)
    spec.loader.exec_module(package)

    from shardmill.cli import main

    main()
