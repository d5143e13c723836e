"""`python -m sacup`."""

from sacup.cli.main import main

raise SystemExit(main())
