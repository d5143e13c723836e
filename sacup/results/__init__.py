"""Reports of runs and data sets: statistics, tables, plots and documents."""
