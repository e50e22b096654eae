"""From the members' candidates to a draft: their vote, its scope and calibration, and the verdict."""
