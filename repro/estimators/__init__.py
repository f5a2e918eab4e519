"""KDML, KCR, KSC, and their shared base."""
