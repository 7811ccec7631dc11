"""A model version as one ONNX graph, from decoded pixels to the sentence that is said."""
