"""Writers for the annotation formats of other tools. `runner.run_export` is the entry point."""
