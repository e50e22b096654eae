"""From scanner files and hospital reports to a de-identified cohort."""
