"""The parts of a model file: its arrays, the state of objects, and a trial of what was read."""
