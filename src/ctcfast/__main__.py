"""`python -m ctcfast`."""

import sys

from ._command.main import main

if __name__ == "__main__":
    sys.exit(main())
