from lakecrawl.cli.main import main

main()
