"""Native code in this process: compiling it, calling it, and owning what it returns."""
