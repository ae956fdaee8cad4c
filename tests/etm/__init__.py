"""Makes CoreSight recordings of random programs on random schedules, with the truth about what ran.

It shares no code with the decoder, and perf reads what it writes.
"""
