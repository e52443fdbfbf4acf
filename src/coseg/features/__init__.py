"""Feature extraction for pixels, patches and regions."""
