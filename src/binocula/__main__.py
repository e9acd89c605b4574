from binocula.cli import run

run()
