"""One back end for each kind of device: it compiles programs and runs them."""
