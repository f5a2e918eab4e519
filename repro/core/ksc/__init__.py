"""What is particular to KSC: alternating codes and atoms."""
