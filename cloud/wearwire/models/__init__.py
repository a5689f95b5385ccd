"""Each paper as a pipeline: inputs, training, calibration and the model file."""
