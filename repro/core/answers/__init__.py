"""From an embedding to answers: classes, labels and values, calibrated on held-out rows."""
