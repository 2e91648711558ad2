"""The Gaussian core as models use it: parameters, passes over blocks, floors and starts."""
