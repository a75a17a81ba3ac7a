from ooddetect.cli import main

main()
