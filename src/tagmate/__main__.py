from tagmate.cli import main

main()
