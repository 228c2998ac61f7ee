"""Figures of result records. They compute nothing, and leave matplotlib's global settings alone."""
