"""Turns a request and a table of sides into subsets and their trials. Nothing here reads a corpus.

`selection.select` takes the steps in order: eligibility, assignment, balance, and then trials.
"""
