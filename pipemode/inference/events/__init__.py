"""What happened when: a prediction's rows as segments, their files, and what they add up to."""
