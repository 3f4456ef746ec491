"""`python -m bayesreg`."""

import sys

from bayesreg.cli.arguments import main

if __name__ == "__main__":
    sys.exit(main())
