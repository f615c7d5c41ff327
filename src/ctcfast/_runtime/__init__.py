"""What the CPU's kernels run on: threads, their pacing and hand-over, and memory that is kept."""
