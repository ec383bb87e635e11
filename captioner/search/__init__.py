"""From a decoder's steps to a sentence: beam search, sampling, and all that steers them."""
