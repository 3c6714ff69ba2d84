from cadsearch.cli.main import main

main()
