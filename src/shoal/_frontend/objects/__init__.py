"""Python's object model. What a class does is followed, or else it is refused."""
