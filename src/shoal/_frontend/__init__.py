"""Python source to IR, by running the syntax tree with whatever is known at compile time."""
