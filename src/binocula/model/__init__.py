"""A trained model: predict, calibrate, explain, save and export."""
