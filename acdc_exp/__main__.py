from acdc_exp.cli import main

main()
