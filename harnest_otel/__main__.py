from harnest_otel.cli.main import main

main(prog_name="harnest-otel")
