"""From a failure to a finding: reducing it, making experiments on it, and naming its culprit."""
