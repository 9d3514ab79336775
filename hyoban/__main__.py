from hyoban.cli import main

main()
