"""Models as they leave Python: in a file of ours, or as an ONNX graph."""
