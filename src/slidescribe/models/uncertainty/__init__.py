"""From the ensemble's prediction to a draft: out-of-distribution detection, calibration and hedging."""
