"""Running a challenge: its config, its rules, and the leaderboard with the paper's analyses."""
