seed: 0                  # separate from the run's seed, so that repeats share their folds
train_fraction: 1.0      # keep this fraction of the training frames; a scene split drops whole scenes
conditions: null         # train and validate on these conditions only
label_count: null        # keep this many training labels; the other training frames become unlabelled
label_selection: random  # or coverage, as in `sacup select`
