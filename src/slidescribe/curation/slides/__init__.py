"""From a scanner's file to a de-identified copy, and what tells one scan from another."""
