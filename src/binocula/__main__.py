from binocula.cli import main

main()
