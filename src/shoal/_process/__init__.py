"""What keeps shared state whole through interrupts, forks and the garbage collector.

A signal's handler may raise on the main thread whenever a Python function starts, a call into C
returns or a loop goes round. So code that changes shared state keeps to these rules:

- A lock is one of `forks.new_lock`, and is taken by `with`. `threading.Event` and `Condition` are
  written in Python, and an interrupt can leave them locked.
- Steps are ordered so that stopping after any of them is safe, or else they run `aside`.
- No Python runs when an everyday object is dropped, since an interrupt there would be swallowed.
"""
