"""What makes a new version a drop-in for the promoted one.

inheritance  the old scaling and weights, stretched over any new categories
novelty      which of the new rows are unlike the old ones
anchor       the rows that must keep their answers, and those answers
tether       holds a descending method to them
trials       holds a method that does not descend
maps         the trials of a Kohonen map
newcomers    centres for a group that is really new
"""
