"""Training a hidden Markov model one chunk at a time."""


class HMMStreaming:
    pass
