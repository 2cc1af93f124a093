"""The forms in which each CPU engine can be called. These modules import their libraries as they load."""
