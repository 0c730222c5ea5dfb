from cloudenvs.cli import main

main()
