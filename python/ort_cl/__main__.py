"""Lets `python -m ort_cl` stand for `ort-cl`."""

import sys

from .cli import main

sys.exit(main())
