"""What a job minimises and reports: its targets' losses, weights and metrics."""
