# How predict, evaluate and export match frames to the run's training frames.
scale: auto  # the factor by which frames are resized; auto derives it from their geometry
gain: auto   # the factor on grey levels; auto refuses frames far darker or brighter than in training
