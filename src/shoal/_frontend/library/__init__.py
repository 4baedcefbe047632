"""Built-ins written in Python, which the front end traces like the user's code."""
