"""Arms set against a baseline: verdicts, mean curves and layer statistics."""
