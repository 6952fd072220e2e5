"""One learner class per contender kind.

Planning imports every module here, so they import TensorFlow, scikit-learn and ONNX only inside methods.
"""
