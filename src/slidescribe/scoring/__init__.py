"""How good a report is: the REG components, a clinical score, their intervals, and a challenge's leaderboard."""
