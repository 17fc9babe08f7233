from greyswan.cli import main

main()
