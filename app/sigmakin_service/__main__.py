"""`python -m sigmakin_service` is the `sigmakin` command."""

import sys

from sigmakin_service.cli import main

if __name__ == "__main__":
    sys.exit(main())
