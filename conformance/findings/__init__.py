"""What a finding is, what its fingerprint holds, and when two failures are the same defect."""
