"""From a hospital's report to the standard one, with questions for a pathologist where it is not plain."""
