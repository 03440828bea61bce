from flumec.cli.main import main

main()
