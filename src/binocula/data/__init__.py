"""From the files of a clinic to a cohort of exams."""
