"""A call's arguments: which parameter each is for, what it is, and the batch that they make."""
