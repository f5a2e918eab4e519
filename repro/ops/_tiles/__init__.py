"""One matrix product that keeps each tile in registers, and lets a kernel finish it there."""
