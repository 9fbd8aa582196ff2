"""Tools for loops that numba compiles, and the pooled convolution that is written with them."""
