"""The app's entry point, locally and on a Hugging Face Space."""

import sys

from demo.cli import main

if __name__ == "__main__":
    sys.exit(main())
