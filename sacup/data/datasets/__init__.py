"""Dataset configs, one for each option of `conf/data`."""
