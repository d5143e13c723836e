paper: CTFS
title: Guo et al., arXiv 2603.21071

# These curves are shown beside the split.label_count runs of a study that has these settings.
settings:
  data.name: marine_debris
  split.name: random
notes:
  - The published rows are context, not a like-for-like comparison.
  - They train DINOv2-S on a GPU, and the semi-supervised methods use the other training frames unlabelled.
  - Their labelled subsets are not published.
  - Their budgets are 2%, 5% and 10%, converted to counts for a pool of 1,120 training frames.
  - The scores come from a third party's summary of the paper, whose abstract confirms only the lead of 5.08 at 2%.

label_budget:  # test mIoU by the number of labelled frames
  Labelled frames only: {22: 51.08, 56: 61.02, 112: 68.48}
  UniMatch V2: {22: 57.24, 56: 66.49, 112: 69.81}
  CTFS: {22: 62.32, 56: 68.08, 112: 72.27}
