"""Forward and reverse mode. The front end applies them to a stretch of the trace that it is making.

So a derivative is ordinary IR, which another derivative, and all later passes, take as it is.
"""
