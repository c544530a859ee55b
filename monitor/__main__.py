from dqwatch.monitor.cli import main

main()
