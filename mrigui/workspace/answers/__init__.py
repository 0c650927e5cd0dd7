"""Answering a question: running a routine on an open patient, laying out its views, and gathering the findings."""
