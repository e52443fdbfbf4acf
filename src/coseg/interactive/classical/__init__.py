"""The ten interactive methods that need no network, and their base classes."""
