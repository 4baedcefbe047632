"""The intermediate representation: typed values in order, each under a guard, and loops."""
