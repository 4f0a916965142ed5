import sys

from graphdbg.cli.main import main

sys.exit(main())
