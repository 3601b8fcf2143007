"""Retraining: making a new version a drop-in for the promoted one, with the same codes and cluster numbers.

warm_start      starts from the old scaling and weights, extended to any new categories
novelty         finds the new rows that are unlike the old ones
reference       records the old model's outputs for the other rows
stability       keeps the new model close to those outputs
novel_clusters  adds centres for a group that is really new
"""
