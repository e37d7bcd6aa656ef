"""From a photo to what a model finds in it. Only the spec's `task` says how.

photos     a file, picture or array to an upright RGB photo
recorded   the task, as a checkpoint and the caller adjust it
sizing     the size and fit that a checkpoint records
fitting    a photo to the model's input, and positions back again
decoding   the model's outputs to a Prediction (prediction.py)
drawing    a Prediction to a picture
records    a Prediction to JSON
pipeline   all of it, in order
"""
