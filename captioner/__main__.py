import sys

from captioner.cli.command import main

sys.exit(main())
