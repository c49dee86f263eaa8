"""What differs between operating systems. `host.py` is for Python, and the rest is native code."""
