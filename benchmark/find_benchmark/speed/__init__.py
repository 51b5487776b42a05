"""`find-bench speed`: detectors, a training step and the leaderboard, each timed beside its usual alternative."""
