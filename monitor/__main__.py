"""`python -m dqwatch.monitor`, which is the same as the `dqwatch` command."""

from dqwatch.monitor.cli import main

main()
