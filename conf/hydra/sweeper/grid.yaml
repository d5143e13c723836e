_target_: sacup.cli.sweeper.GridSweeper
params: null  # key: values, as on the command line. The sweep is their product.
grids: null   # a list of further params. Each entry extends params, and the sweep is the union.
