from rt_types.cli import main

main(prog_name="rt-types")
