# Pre-generated frames, from data.synthetic or the data set's synthetic/ directory.
_target_: sacup.augmentations.supplied.SuppliedAugmentation
name: supplied
