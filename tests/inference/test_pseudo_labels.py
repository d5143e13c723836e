import numpy as np

from sacup.data.frames import IGNORE
from sacup.inference.pseudo_labels import filter_prediction


def test_filter_prediction_assigns_majority_class_and_ignores_uncertain_objects():
    labels = np.array([[1, 1, 1, 1, 2, 0, 2, 2, 3, 0, 1, 2]], np.uint8)
    confidence = np.array([[1, 1, 1, 1, 1, 0, 1, 0.6, 0.4, 0, 1, 1]], np.float16)
    mask = filter_prediction(labels, confidence, np.array([False, True, True, False]), 0.7)
    assert mask.tolist() == [[1, 1, 1, 1, 1, 0, 2, 2, 3, 0, IGNORE, IGNORE]]
