"""The slow path of a call, which converts the arguments that the native entry does not take."""
